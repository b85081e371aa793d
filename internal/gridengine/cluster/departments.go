package cluster

import (
	"cmp"
	"context"
	"strings"
)

// Departments has that of each user and Unix @group that one lists.
type Departments map[string]string

// Departments reads them. Son of Grid Engine does that only on an admin host.
func (c Client) Departments(ctx context.Context) (Departments, error) {
	lists, err := c.All(ctx, "-su", "name")
	departments := Departments{}
	for _, list := range lists {
		for _, member := range SplitList(list.Get("entries")) {
			if strings.Contains(list.Get("type"), "DEPT") {
				departments[member] = list.Get("name")
			}
		}
	}
	return departments, err
}

// Of takes a user and their primary group.
func (d Departments) Of(user, group string) string {
	return cmp.Or(d[user], d["@"+group], "defaultdepartment")
}
