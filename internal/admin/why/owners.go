package why

import (
	"os/user"
	"slices"
	"strconv"
	"syscall"
)

// isAboutManyUsers reports whether the question names users, and not jobs.
func (q Question) isAboutManyUsers() bool { return q.All || q.Owners != nil }

func (q Question) isAbout(owner string) bool {
	return q.All || slices.Contains(q.Owners, owner) || q.Owners == nil && owner == q.User
}

// credentialsFor reports whether the asker is the owner, or is root and can take the owner's ids, which it then returns.
func (p *inquiry) credentialsFor(owner string) (ids *syscall.Credential, canAct bool) {
	if owner == p.User || !p.IsRoot {
		return nil, owner == p.User
	}
	ids = p.accounts.Get(owner, func() *syscall.Credential { return idsOf(owner) })
	return ids, ids != nil
}

func idsOf(name string) *syscall.Credential {
	account, err := user.Lookup(name)
	if err != nil {
		return nil
	}
	groups, _ := account.GroupIds() // without them the user has only the primary one
	var ids []uint32
	for _, word := range append([]string{account.Uid, account.Gid}, groups...) {
		id, err := strconv.ParseUint(word, 10, 32)
		if err != nil {
			return nil
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}
}

// chooseGroups splits off the requests that there is no time for. The owners take turns, so that
// one's many requests do not crowd out the others'. Both parts keep their order.
func chooseGroups(groups [][]job) (chosen, rest [][]job) {
	rounds, seen, inRound := make([]int, len(groups)), map[string]int{}, make([]int, mostOfOwner)
	for i, group := range groups {
		if rounds[i] = seen[group[0].Owner]; rounds[i] < mostOfOwner {
			inRound[rounds[i]]++
		}
		seen[group[0].Owner]++
	}
	left := mostRequests
	for round := range inRound {
		inRound[round] = min(inRound[round], left)
		left -= inRound[round]
	}
	for i, group := range groups {
		if rounds[i] < mostOfOwner && inRound[rounds[i]] > 0 {
			inRound[rounds[i]]--
			chosen = append(chosen, group)
		} else {
			rest = append(rest, group)
		}
	}
	return chosen, rest
}
