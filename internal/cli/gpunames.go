package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"gpusensor/internal/admin/orders"
	"gpusensor/internal/hardware/source"
	"gpusensor/internal/hint"
	"gpusensor/internal/host/state"
	"gpusensor/internal/sys/list"
	"gpusensor/internal/text"
)

// gpuNames are the GPUs that the arguments of drain or resume name.
type gpuNames struct {
	here state.Host
	// uuids are those of all this host's GPUs, and indices those of them that are named.
	uuids     []string
	indices   []int
	elsewhere []orders.Target
}

func isCardName(name string) bool {
	_, err := strconv.ParseUint(name, 10, 16)
	return err == nil || source.IsUUID(name)
}

// namedGPUs takes a number without a host for one of this host's, and a UUID too if this host has it.
func namedGPUs(c *cli.Context) (named gpuNames, err error) {
	malformed := usageError(c, "%s takes GPUs by their numbers or UUIDs, as in 2, node07:0,2, node07 or @group",
		c.Command.Name)
	var bare []string
	for _, argument := range c.Args().Slice() {
		place, afterColon, hasColon := strings.Cut(argument, ":")
		cards := strings.Split(afterColon, ",")
		if !hasColon {
			cards = strings.Split(argument, ",")
		}
		switch areCards := len(list.Where(cards, isCardName)) == len(cards); {
		case areCards && !hasColon:
			bare = append(bare, cards...)
		case place == "" || strings.Contains(place, ",") || hasColon && !areCards:
			return named, malformed
		case hasColon:
			named.elsewhere = append(named.elsewhere, orders.Target{Place: place, Cards: cards})
		default:
			named.elsewhere = append(named.elsewhere, orders.Target{Place: place})
		}
	}
	if !c.Args().Present() {
		return named, malformed
	} else if bare == nil {
		return named, nil
	}
	hostError := named.readHost(c)
	for _, card := range bare {
		index, notANumber := strconv.Atoi(card)
		if notANumber != nil {
			index = slices.Index(named.uuids, card)
		}
		switch {
		case index < 0:
			named.elsewhere = append(named.elsewhere, orders.Target{Cards: []string{card}})
		case errors.Is(hostError, state.ErrNotAnnounced):
			return named, hint.Errorf("name its execution host, as in node07:"+card+"; "+
				"or start sge_execd here, after gpusensor setup",
				"%w", state.ErrNotAnnounced)
		case hostError != nil:
			return named, hostError
		case index >= len(named.uuids):
			return named, usageError(c, "there is no GPU %s: this host has %s, counted from 0",
				card, text.Count(len(named.uuids), "GPU"))
		default:
			named.indices = append(named.indices, index)
		}
	}
	return named, nil
}

// readHost goes by the sensor's inventory where there is one, since the driver may be the very thing that
// is wrong. It carries out the orders that are waiting, which would else undo this command.
func (n *gpuNames) readHost(c *cli.Context) (err error) {
	if n.here, err = state.Open(state.RunDir); err != nil {
		return err
	}
	inventory := n.here.Inventory()
	if inventory.UUIDs == nil {
		loaded, settings, err := loadSensorConfig(c)
		if err != nil {
			return err
		}
		inventory = inventory.Updated(source.Once(loaded.Replay, driverOptions(settings)))
	}
	n.uuids = inventory.UUIDs
	// The command must work while qmaster is away too.
	if waiting, err := n.here.AskOrders(inventory, 2*time.Second); err == nil {
		_ = n.here.Obey(waiting, n.uuids, state.LockTimeout) // the command then fails for the same cause
	}
	return nil
}
