package rank

// Split returns the GPUs of each of count ranks. Neighbouring ranks share one when there are
// too few.
func Split(gpus []GPU, count int) [][]GPU {
	shares := make([][]GPU, count)
	if len(gpus) == 0 {
		return shares
	}
	for index := range shares {
		first := index * len(gpus) / count
		shares[index] = gpus[first:max(first+1, (index+1)*len(gpus)/count)]
	}
	return shares
}

// PickedByRank returns the GPU that each of count ranks uses if it sees all of them and picks
// by its number. A lone rank uses all.
func PickedByRank(gpus []GPU, count int) [][]GPU {
	if len(gpus) == 0 || count == 1 {
		return Split(gpus, count)
	}
	shares := make([][]GPU, count)
	for index := range shares {
		shares[index] = []GPU{gpus[index%len(gpus)]}
	}
	return shares
}

// Nodes returns the NUMA nodes of each share.
func Nodes(shares [][]GPU) [][]int {
	nodes := make([][]int, len(shares))
	for index, share := range shares {
		for _, card := range share {
			nodes[index] = append(nodes[index], card.NUMANode)
		}
	}
	return nodes
}
