package stackit

import (
	"cmp"
	"net/http"
	"slices"
)

const mac = "02:00:00:00:00:01"

func (c *Cloud) hasNetwork(r request, id string) bool {
	return slices.ContainsFunc(c.networks, func(network Network) bool { return network.ID == id && r.sees(network.Resource) })
}

func (c *Cloud) getNetwork(r request) reply {
	network := c.networks[slices.IndexFunc(c.networks, func(network Network) bool { return network.ID == r.Network })]
	return reply{http.StatusOK, object{"id": network.ID, "name": network.Name, "status": "CREATED"}}
}

func (c *Cloud) inUse(what string) reply {
	return refusal(cmp.Or(c.settings.InUseStatus, http.StatusConflict), "the "+what+" is in use")
}

func (r request) seesNIC(nic *NIC) bool {
	return nic != nil && r.sees(nic.Resource) && (r.Network == "" || r.Network == nic.Network)
}

// listNICs lists those of the network or the server in the path, or else of the project.
func (c *Cloud) listNICs(r request) reply {
	if server := c.server(r.ID); r.ID != "" && (server == nil || !r.sees(server.Resource)) {
		return notFound("server")
	}
	items := []object{}
	for _, nic := range c.nics {
		if r.seesNIC(nic) && (r.ID == "" || r.ID == nic.Device) && selects(r.query.Get("label_selector"), nil) {
			items = append(items, nicJSON(nic))
		}
	}
	return reply{http.StatusOK, object{"items": items}}
}

func (c *Cloud) getNIC(r request) reply {
	nic := c.nic(r.ID)
	if !r.seesNIC(nic) {
		return notFound("NIC")
	}
	return reply{http.StatusOK, nicJSON(nic)}
}

func (c *Cloud) deleteNIC(r request) reply {
	nic := c.nic(r.ID)
	if !r.seesNIC(nic) {
		return notFound("NIC")
	}
	if server := c.server(nic.Device); nic.Device != "" && (server == nil || server.Exists()) {
		return c.inUse("NIC")
	}
	nic.remove(r.Source)
	return reply{status: http.StatusNoContent}
}

func nicJSON(nic *NIC) object {
	body := object{"id": nic.ID, "networkId": nic.Network, "mac": mac, "type": nic.Type, "status": "DOWN"}
	if nic.Name != "" {
		body["name"] = nic.Name
	}
	if nic.Device != "" {
		body["device"], body["status"] = nic.Device, "ACTIVE"
	}
	return body
}

func (c *Cloud) listVolumes(r request) reply {
	items := []object{}
	for _, volume := range c.volumes {
		if r.sees(volume.Resource) && selects(r.query.Get("label_selector"), nil) {
			items = append(items, volumeJSON(volume))
		}
	}
	return reply{http.StatusOK, object{"items": items}}
}

func (c *Cloud) getVolume(r request) reply {
	volume := c.volume(r.ID)
	if volume == nil || !r.sees(volume.Resource) {
		return notFound("volume")
	}
	return reply{http.StatusOK, volumeJSON(volume)}
}

func (c *Cloud) deleteVolume(r request) reply {
	volume := c.volume(r.ID)
	switch {
	case volume == nil || !r.sees(volume.Resource):
		return notFound("volume")
	case volume.Server != "":
		return c.inUse("volume")
	}
	volume.remove(r.Source)
	return reply{status: http.StatusNoContent}
}

func volumeJSON(volume *Volume) object {
	body := object{"id": volume.ID, "name": volume.Name, "availabilityZone": volume.Region + "-1", "bootable": volume.Boot, "status": "AVAILABLE"}
	if volume.Server != "" {
		body["serverId"], body["status"] = volume.Server, "ATTACHED"
	}
	return body
}
