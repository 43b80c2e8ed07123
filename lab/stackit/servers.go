package stackit

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
)

func (c *Cloud) shows(r request, server *Server) bool {
	return server != nil && r.covers(server.Resource) && (server.Exists() || c.settings.ShowDeleted)
}

func (c *Cloud) listServers(r request) reply {
	items := []object{}
	for _, server := range c.servers {
		if c.shows(r, server) && selects(r.query.Get("label_selector"), server.Labels) {
			items = append(items, c.serverJSON(r, server))
		}
	}
	return reply{http.StatusOK, object{"items": items}}
}

func selects(selector string, labels map[string]string) bool {
	for term := range strings.SplitSeq(selector, ",") {
		key, value, hasValue := strings.Cut(term, "=")
		if actual, has := labels[key]; term != "" && (!has || hasValue && actual != value) {
			return false
		}
	}
	return true
}

func (c *Cloud) getServer(r request) reply {
	server := c.server(r.ID)
	if !c.shows(r, server) {
		return notFound("server")
	}
	return reply{http.StatusOK, c.serverJSON(r, server)}
}

func (c *Cloud) createServer(r request) reply {
	var order struct {
		Name       string
		Labels     map[string]string
		UserData   []byte
		Networking struct {
			NetworkID string
			NICIDs    []string
		}
	}
	network, supplied := &order.Networking.NetworkID, &order.Networking.NICIDs
	if json.Unmarshal(r.body, &order) != nil || order.Name == "" || (*network == "") == (len(*supplied) == 0) {
		return refusal(http.StatusBadRequest, "a server needs a name, and either networkId or nicIds")
	}
	if *network != "" && !c.hasNetwork(r, *network) {
		return notFound("network")
	}
	for _, id := range *supplied {
		if nic := c.nic(id); nic == nil || !r.sees(nic.Resource) || nic.Device != "" {
			return notFound("free NIC")
		}
	}
	place := Resource{Project: r.Project, Region: r.Region, Name: order.Name}
	server := c.addServer(Server{Resource: place, Labels: order.Labels, UserData: string(order.UserData)})
	for _, id := range *supplied {
		c.nic(id).Device = server.ID
	}
	place.Name = ""
	if *network != "" {
		c.addNIC(NIC{Resource: place, Network: *network, Device: server.ID, GoesWithServer: true})
	}
	return reply{http.StatusCreated, c.serverJSON(r, server)}
}

func (c *Cloud) deleteServer(r request) reply {
	server := c.server(r.ID)
	if server == nil || !r.sees(server.Resource) {
		return notFound("server")
	}
	if server.Status != Deleting {
		server.Status, server.DeletedBy = Deleting, r.Source
		c.finishDeletion(server)
	}
	return reply{status: http.StatusNoContent}
}

func (c *Cloud) finishDeletion(server *Server) {
	held, duration := c.holds[server.ID], c.settings.DeleteDuration
	if held == nil && duration == 0 {
		c.endServer(server)
		return
	}
	go func() {
		c.sleep(duration)
		if held != nil {
			select {
			case <-held:
			case <-c.closed:
			}
		}
		c.EndServer(server.ID)
	}()
}

func (c *Cloud) rebootServer(r request) reply {
	return c.act(r, Active, func(server *Server) { server.Reboots = append(server.Reboots, cmp.Or(r.query.Get("action"), "soft")) })
}

func (c *Cloud) startServer(r request) reply {
	return c.act(r, Inactive, func(server *Server) { server.Status = Active })
}

// act carries out an action that only a server in the given status accepts.
func (c *Cloud) act(r request, from Status, action func(*Server)) reply {
	server := c.server(r.ID)
	switch {
	case server == nil || !r.sees(server.Resource):
		return notFound("server")
	case server.Status != from:
		return refusal(http.StatusConflict, "the server is "+string(server.Status))
	}
	action(server)
	return reply{status: http.StatusAccepted}
}

func (c *Cloud) serverJSON(r request, s *Server) object {
	body := object{"id": s.ID, "name": s.Name, "machineType": "c2i.2", "status": s.Status, "powerStatus": "STOPPED"}
	if s.Status == Active {
		body["powerStatus"] = "RUNNING"
	}
	if len(s.Labels) > 0 {
		body["labels"] = s.Labels
	}
	if len(s.Metadata) > 0 {
		body["metadata"] = s.Metadata
	}
	nics, volumes := []object{}, []string{}
	for _, volume := range c.volumes {
		if volume.Server == s.ID {
			volumes = append(volumes, volume.ID)
			if volume.Boot {
				body["bootVolume"] = object{"id": volume.ID, "deleteOnTermination": volume.DeleteOnTermination}
			}
		}
	}
	body["volumes"] = volumes
	if r.query.Get("details") != "true" {
		return body
	}
	for _, nic := range c.nics {
		if nic.Device == s.ID && nic.Exists() {
			nics = append(nics, object{"nicId": nic.ID, "networkId": nic.Network, "networkName": "nodes", "mac": mac, "nicSecurity": true})
		}
	}
	body["nics"], body["userData"] = nics, base64.StdEncoding.EncodeToString([]byte(s.UserData))
	return body
}
