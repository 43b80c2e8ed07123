package apiserver

import (
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/teardown"
)

// Command is the subcommand of decom that carries out an Order.
const Command = "stop-apiserver"

// Order tells a helper which API server to stop, and when it may.
type Order struct {
	// The server must advertise one of these addresses, and serve on this port. Other API servers may run on the same
	// Node, as Pods of hosted control planes.
	Addresses []net.IP
	Port      int
	// BootID is the Node's. A newcomer with the same name and address has another.
	BootID string
	// A helper that starts after StartBy does nothing, and one that has started does nothing after Deadline.
	StartBy, Deadline time.Time
	// Grace is the time between SIGTERM and SIGKILL.
	Grace time.Duration
}

// NewOrder returns the order for the latest try of a stop. The Node must be known to be the Machine's.
func NewOrder(m teardown.Machine, node *corev1.Node, server Server, stop teardown.APIServerStop) Order {
	order := Order{
		Port: server.Port, BootID: node.Status.NodeInfo.BootID,
		StartBy: stop.StartBy(), Deadline: stop.Deadline(), Grace: stop.KillAfter(),
	}
	addresses := slices.Clone(m.Addresses)
	for _, address := range node.Status.Addresses {
		addresses = append(addresses, address.Address)
	}
	for _, address := range addresses {
		if ip := net.ParseIP(address); ip != nil && !slices.ContainsFunc(order.Addresses, ip.Equal) {
			order.Addresses = append(order.Addresses, ip)
		}
	}
	return order
}

// AddFlags binds the flags that Args writes.
func (o *Order) AddFlags(flags *pflag.FlagSet) {
	formats := []string{time.RFC3339}
	flags.IPSliceVar(&o.Addresses, "address", nil, "an address that the API server may advertise; may be repeated")
	flags.IntVar(&o.Port, "port", 0, "the port on which it serves")
	flags.StringVar(&o.BootID, "boot-id", "", "the boot ID that the machine must have")
	flags.TimeVar(&o.StartBy, "start-by", time.Time{}, formats, "the time, in RFC 3339, after which not to begin")
	flags.TimeVar(&o.Deadline, "deadline", time.Time{}, formats, "the time until which to keep the API server down")
	flags.DurationVar(&o.Grace, "grace", 0, "the time between SIGTERM and SIGKILL")
}

// Args returns the order as a command line.
func (o Order) Args() []string {
	args := []string{Command}
	for _, address := range o.Addresses {
		args = append(args, "--address="+address.String())
	}
	return append(args, "--port="+strconv.Itoa(o.Port), "--boot-id="+o.BootID, "--start-by="+o.StartBy.UTC().Format(time.RFC3339),
		"--deadline="+o.Deadline.UTC().Format(time.RFC3339), "--grace="+o.Grace.String())
}
