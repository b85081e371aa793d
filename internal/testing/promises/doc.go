// Package promises tests the two promises that every release makes:
//
//   - A program written against a release's commands, flags, attribute names, variables,
//     metrics, JSON or exported Go API keeps working in every later release.
//   - What users stored with a release opens whole in every later release.
//
// The tests need no root, no Grid Engine, no GPU and no git history. What a release did is
// kept in a directory of testdata that is named after its commit:
//
//	stored/        a file of each stored format, with every field filled. The release wrote them,
//	               except for config.yaml, which it accepted. THIS-BOOT stands for the boot id.
//	flags.txt      its commands and flags
//	commands.txt   commands that it ran
//	program/       a program that uses all of its exported Go API
//	printed/       what those printed, and its status, metrics and job variables for stored/
//
// Today's code may add to any of that, and may reword sentences that are meant for people.
// Never edit those files to make a test pass: a failure means that a promise is broken.
package promises
