package stackit

import (
	"slices"

	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"

	"github.com/decom/decom/internal/teardown"
)

// labelPrefixes are those of the provider's labels, now and in its earlier versions.
var labelPrefixes = []string{"kubernetes.io/", "mcm.gardener.cloud/"}

// label returns the value of one of the provider's labels, or "".
func label(server *iaas.Server, name string) string {
	for _, prefix := range labelPrefixes {
		if value, _ := server.Labels[prefix+name].(string); value != "" {
			return value
		}
	}
	return ""
}

// clusterKey is what OpenStack's provider tagged a shoot's servers with. Gardener names it after the namespace.
func (d detail) clusterKey() string { return "kubernetes.io-cluster-" + d.Namespace }

func (d detail) hasClusterKey(server *iaas.Server) bool {
	_, inMetadata := server.Metadata[d.clusterKey()]
	_, inLabels := server.Labels[d.clusterKey()]
	return inMetadata || inLabels
}

// mayBe reports whether a server could be that of a Machine with no provider ID. Migrated servers have no labels.
func (d detail) mayBe(server *iaas.Server) bool {
	return label(server, "machine") == d.Machine || d.Migrated && server.Name == d.Machine
}

// owns reports whether something beyond its name ties a server to the Machine.
func (d detail) owns(server *iaas.Server) bool {
	if machine := label(server, "machine"); machine != "" {
		class := label(server, "machineclass")
		return machine == d.Machine && (class == "" || class == d.Class || d.IDForm != noForm)
	}
	return server.Name == d.Machine && (d.IDForm != noForm || d.Migrated && d.hasClusterKey(server))
}

// isNeighbour reports whether a server is of the Machine's pool or shoot.
func (d detail) isNeighbour(server *iaas.Server) bool {
	return label(server, "machineclass") == d.Class || d.hasClusterKey(server)
}

// isPort reports whether a NIC has the name that OpenStack's provider gave to the Machine's ports. No other NIC is
// deleted, whatever the record says.
func (d detail) isPort(nic *iaas.NIC) bool { return d.Migrated && nic.GetName() == d.Machine }

// fate is what becomes of a NIC once the server is gone.
type fate int

const (
	// ignored NICs are somebody else's.
	ignored fate = iota
	// reported NICs may be the machine's, but the proof falls short.
	reported
	deleted
)

// fateOf judges a NIC. server is the ID of the machine's server, if known.
func (d detail) fateOf(nic *iaas.NIC, server string, observed teardown.ObservedState) fate {
	id, network, device := nic.GetId(), nic.GetNetworkId(), nic.GetDevice()
	if !isUUID(id) || slices.Contains(d.UserNICs, id) || nic.GetType() == "gateway" || nic.GetType() == "metadata" {
		return ignored
	}
	named, recorded := d.isPort(nic), slices.Contains(observed.NICs, id)
	switch {
	case device != "" && server == "" && named && network == d.Network:
		// Its device may be the server that was never seen, or another.
		return reported
	case device != "" && device != server:
		return ignored
	case named && isUUID(network) && (network == d.Network || d.Network == "" && observed.WasAttached(id)):
		return deleted
	case recorded, named && (d.Network == "" || network == ""):
		return reported
	}
	return ignored
}
