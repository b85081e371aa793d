package launch

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"

	"gpusensor/internal/gridengine/cell"
	"gpusensor/internal/gridengine/site"
)

// place is a host's among those of the job.
type place struct {
	Host, Hosts int
	// Cards is how many of the host's are used.
	Cards int
	// FirstRank and Ranks are the host's own processes, and AllRanks those of the job.
	FirstRank, Ranks, AllRanks int
	Master                     string
	Port                       int
}

// places takes the cards of each host.
func places(cards []int, perHost bool, master string, port int) []place {
	all, ranks := make([]place, len(cards)), 0
	for i, count := range cards {
		all[i] = place{Host: i, Hosts: len(cards), Cards: count, FirstRank: ranks, Ranks: count, Master: master, Port: port}
		if perHost {
			all[i].Ranks = 1
		}
		ranks += all[i].Ranks
	}
	for i := range all {
		all[i].AllRanks = ranks
	}
	return all
}

// withoutSpare leaves out the cards that a job has only because its hosts all got the same number.
func withoutSpare(cards []int, env cell.Env) []int {
	asked, _ := strconv.Atoi(env.Get(site.TotalVariable))
	spare := -asked
	for _, count := range cards {
		spare += count
	}
	cards = slices.Clone(cards)
	// Otherwise the variable has come from another job by qsub -V, or the user has narrowed the cards.
	if site.SlotsPerHostIn(env.Get("PE")) > 0 && spare < len(cards) && slices.Min(cards) > 1 {
		for i := range spare {
			cards[len(cards)-1-i]--
		}
	}
	return cards
}

// variables returns those of one of the host's ranks.
func (p place) variables(local int, perHost bool) []string {
	format := "RANK=%[1]d LOCAL_RANK=%[2]d WORLD_SIZE=%[3]d LOCAL_WORLD_SIZE=%[4]d NODE_RANK=%[5]d GROUP_RANK=%[5]d " +
		"GROUP_WORLD_SIZE=%[6]d MASTER_ADDR=%[7]s MASTER_PORT=%[8]d"
	if perHost { // torchrun takes the default of each option from such a variable
		format += " PET_NODE_RANK=%[5]d PET_NNODES=%[6]d PET_MASTER_ADDR=%[7]s PET_MASTER_PORT=%[8]d PET_NPROC_PER_NODE=%[9]d"
	}
	return strings.Fields(fmt.Sprintf(format,
		p.FirstRank+local, local, p.AllRanks, p.Ranks, p.Host, p.Hosts, p.Master, p.Port, p.Cards))
}

// defaults give way to the user's own values.
var defaults = []string{
	"PYTHONUNBUFFERED=1", // or a rank that is ended loses its last lines
	"PET_SIGNALS_TO_HANDLE=SIGTERM,SIGINT,SIGHUP,SIGQUIT,SIGUSR1,SIGUSR2", // which torchrun then passes on
}

// The ports for MASTER_PORT are below those that the kernel hands out, and below PyTorch's defaults.
const firstPort, ports = 20000, 9000

// claimPort returns a free TCP port. Holding the UDP port of that number keeps it from every other
// launch on this host, while the ranks can bind it as they like.
func claimPort() (port int, claim io.Closer, err error) { return claimPortFrom(rand.IntN(ports)) }

func claimPortFrom(offset int) (port int, claim io.Closer, err error) {
	for i := range ports {
		port = firstPort + (offset+i)%ports
		if claim, err = net.ListenUDP("udp", &net.UDPAddr{Port: port}); err != nil {
			continue
		}
		var trial io.Closer
		if trial, err = net.ListenTCP("tcp", &net.TCPAddr{Port: port}); err == nil {
			return port, claim, trial.Close()
		}
		_ = claim.Close()
	}
	return 0, nil, fmt.Errorf("no port from %d to %d is free: %w", firstPort, firstPort+ports-1, err)
}
