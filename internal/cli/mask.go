package cli

import (
	"bufio"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"

	"github.com/urfave/cli/v2"
	"k8s.io/utils/cpuset"

	"gpusensor/internal/hardware/cpus"
	"gpusensor/internal/host/rank"
	"gpusensor/internal/text"
)

func maskCommand() *cli.Command {
	return &cli.Command{
		Name: "mask", Usage: "split CPUs among ranks and print their masks", ArgsUsage: "CPUS|auto RANKS [RANK]",
		Description: "The masks are as Slurm's --cpu-bind=mask_cpu: takes them. With auto they follow this\n" +
			"machine's cores, NUMA nodes and GPUs, within the CPUs that this process may use.",
		Flags: []cli.Flag{
			switchFlag("reverse", "give rank 0 the highest CPUs"),
			switchFlag("random", "deal the same shares out at random", "r"),
			&cli.Uint64Flag{
				Name: "seed", Usage: "repeat the random deal numbered `N`", DefaultText: "a new one", Base: 10,
			},
			&cli.StringFlag{
				Name: "format", Value: "mask", Usage: "print `mask`s, or with list a CPU list on each line",
			},
			switchFlag("show", "draw a row for each rank, with CPU 0 on the left"),
		},
		Action: runMask,
	}
}

func runMask(c *cli.Context) error {
	if c.NArg() < 2 || c.NArg() > 3 {
		return usageError(c, "mask takes the number of CPUs or auto, the number of ranks, and optionally one rank")
	} else if format := c.String("format"); format != "mask" && format != "list" {
		return usageError(c, "--format is mask or list, not %q", format)
	}
	ranks, err := numberArgument(c, 1, "RANKS", 1, cpus.Max)
	if err != nil {
		return err
	}
	first, last := 0, ranks-1
	if c.NArg() == 3 {
		if first, err = numberArgument(c, 2, "RANK", 0, ranks-1); err != nil {
			return err
		}
		last = first
	}
	shares, available, err := cpuShares(c, ranks)
	if err != nil {
		return err
	} else if shares == nil {
		return usageError(c, "%d ranks are more than the %s", ranks, text.Count(available.Size(), "CPU"))
	}
	if unused := available.Difference(cpuset.New().Union(shares...)); !unused.IsEmpty() {
		warn("%s left over: %s", text.Count(unused.Size(), "CPU"), unused)
	}
	reorder(c, shares)
	return printShares(c, shares[first:last+1], slices.Max(available.UnsortedList())+1)
}

func numberArgument(c *cli.Context, position int, name string, least, most int) (int, error) {
	n, err := strconv.Atoi(c.Args().Get(position))
	if err != nil || n < least || n > most {
		return 0, usageError(c, "%s must be a whole number from %d to %d, not %.40q",
			name, least, most, c.Args().Get(position))
	}
	return n, nil
}

// cpuShares returns no shares if there are too few CPUs.
func cpuShares(c *cli.Context, ranks int) (shares []cpuset.CPUSet, available cpuset.CPUSet, err error) {
	if c.Args().First() != "auto" {
		count, err := numberArgument(c, 0, "CPUS, unless it is auto,", 1, cpus.Max)
		if err == nil && ranks <= count {
			shares = cpus.Blocks(count, ranks)
		}
		return shares, cpus.Blocks(count, 1)[0], err
	}
	supply, topology, err := rankResources(c, visibleDevices())
	if available = topology.All(); topology.Allowed != nil {
		available = available.Intersection(topology.Allowed.CPUSet)
	}
	return cpus.Place(topology, available, rank.Nodes(rank.Split(supply.GPUs, ranks))), available, err
}

func reorder(c *cli.Context, shares []cpuset.CPUSet) {
	if c.Bool("reverse") {
		slices.Reverse(shares)
	}
	seed := c.Uint64("seed")
	switch {
	case c.IsSet("seed"):
	case !c.Bool("random"):
		return
	default:
		seed = rand.Uint64()
		if c.NArg() == 3 {
			warn("each call deals anew, so ranks may get the same CPUs; give them all one --seed")
		}
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(shares), func(i, j int) { shares[i], shares[j] = shares[j], shares[i] })
}

func printShares(c *cli.Context, shares []cpuset.CPUSet, width int) error {
	format, separator := cpus.Hex, ","
	if c.Bool("show") {
		format, separator = func(share cpuset.CPUSet) string { return cpus.Row(share, width) }, "\n"
	} else if c.String("format") == "list" {
		format, separator = cpuset.CPUSet.String, "\n"
	}
	out := bufio.NewWriter(os.Stdout)
	for i, share := range shares {
		if i == len(shares)-1 {
			separator = "\n"
		}
		_, _ = out.WriteString(format(share) + separator) // Flush reports a failure
	}
	return out.Flush()
}
