package attribute

// AppendLines appends a line of a load report for each row that has a value. Each line
// begins with start, which is "host:" and any CardPrefix.
func AppendLines[Subject any](report []byte, start string, rows []Row[Subject], subject *Subject) []byte {
	for i := range rows {
		report = appendLine(report, start, rows[i].Name, rows[i].read(subject))
	}
	return report
}

// AppendNumber appends the line of a load value that is not in the table.
func AppendNumber(report []byte, start, name string, n int) []byte {
	return appendLine(report, start, name, number(n))
}

func appendLine(report []byte, start, name string, v value) []byte {
	if v.form == absent {
		return report
	}
	report = append(report, start...)
	report = append(report, name...)
	report = append(report, ':')
	return append(v.appendTo(report), '\n')
}
