package qstat

import (
	"context"
	"errors"
	"strings"

	"gpusensor/internal/gridengine/cell"
)

// Selection is a set of queue instances, each as queue@host.
type Selection map[string]bool

// Select returns the instances that pass one filter of qselect, such as -U alice. For -l that
// goes by capacities, and by no load value that can change. qselect reads no default options.
func (c Client) Select(ctx context.Context, option, value string) (Selection, error) {
	if option == "-pe" && IsExpression(value) { // qselect takes only names, and only qconf lists those
		option, value = "-q", "*"
	}
	listing, err := c.run(ctx, "qselect", option, value)
	if isAnswer(err) { // qselect fails when nothing passes
		return Selection{}, nil
	}
	selection := Selection{}
	for name := range strings.FieldsSeq(string(listing)) {
		selection[name] = true
	}
	return selection, err
}

// IsExpression reports whether a -pe is more than a name. Select lets every instance pass for one.
func IsExpression(environment string) bool { return strings.ContainsAny(environment, "*?[|&!(") }

// isAnswer reports whether a program failed because qmaster said no, and not for want of asking it.
func isAnswer(err error) bool {
	failure, failed := errors.AsType[*cell.Failure](err)
	return failed && failure.Unwrap() == nil && !strings.HasPrefix(failure.Message, "signal:")
}
