package cpus

import (
	"bytes"
	"math/big"

	"k8s.io/utils/cpuset"
)

// Blocks splits CPUs 0 to count-1 into equal runs, lowest first. A remainder stays unused.
func Blocks(count, ranks int) []cpuset.CPUSet {
	blocks := make([]cpuset.CPUSet, ranks)
	members := make([]int, count/ranks)
	for rank := range blocks {
		for i := range members {
			members[i] = rank*len(members) + i
		}
		blocks[rank] = cpuset.New(members...)
	}
	return blocks
}

// Hex returns the set as a mask of any width, such as 0xfc0.
func Hex(set cpuset.CPUSet) string {
	var mask big.Int
	for _, cpu := range set.UnsortedList() {
		mask.SetBit(&mask, cpu, 1)
	}
	return "0x" + mask.Text(16)
}

// Row draws the first width CPUs from left to right: * for those in the set, else -.
func Row(set cpuset.CPUSet, width int) string {
	row := bytes.Repeat([]byte{'-'}, width)
	for _, cpu := range set.UnsortedList() {
		row[cpu] = '*'
	}
	return string(row)
}
