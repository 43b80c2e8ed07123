package hetzner

func serverJSON(s *Server) object {
	networks := []object{}
	if s.Network != 0 {
		networks = append(networks, object{"network": s.Network, "ip": s.IP})
	}
	return object{
		"id": s.ID, "name": s.Name, "status": s.Status, "labels": s.Labels, "locked": s.Locked, "private_net": networks,
		"protection": object{"delete": s.Protected, "rebuild": s.Protected},
		"public_net": object{"ipv4": object{"id": s.PrimaryIPs[0], "ip": s.IP}, "ipv6": object{"id": s.PrimaryIPs[1], "ip": "2001:db8::/64"}},
	}
}

func primaryIPJSON(ip *PrimaryIP) object {
	body := object{"id": ip.ID, "assignee_id": nil, "assignee_type": "server", "auto_delete": ip.AutoDelete, "protection": object{"delete": false}}
	if ip.Assignee != 0 {
		body["assignee_id"] = ip.Assignee
	}
	return body
}

func actionJSON(a *action) object {
	body := object{"id": a.id, "status": a.status, "error": nil, "resources": []object{{"id": a.resource.id, "type": a.resource.kind}}}
	if a.status == "error" {
		body["error"] = object{"code": "action_failed", "message": "Action failed"}
	}
	return body
}

func (c *Cloud) balancerJSON(b *Balancer) object {
	targets := []object{}
	for _, target := range b.Targets {
		targets = append(targets, c.targetJSON(b, target))
	}
	service := object{"protocol": "tcp", "listen_port": b.Port, "destination_port": b.Port, "health_check": object{"protocol": "tcp", "port": b.Port}}
	return object{"id": b.ID, "labels": b.Labels, "targets": targets, "services": []object{service}}
}

func (c *Cloud) targetJSON(b *Balancer, t Target) object {
	if t.Selector != "" {
		nested := []object{}
		for _, server := range c.selected(b.Account, t.Selector) {
			nested = append(nested, c.targetJSON(b, Target{Server: server.ID, UsePrivateIP: t.UsePrivateIP, Unhealthy: t.Unhealthy}))
		}
		return object{"type": "label_selector", "label_selector": object{"selector": t.Selector}, "targets": nested}
	}
	status := "healthy"
	if t.Unhealthy || t.Server != 0 && c.servers[t.Server].Status != Running {
		status = "unhealthy"
	}
	health := []object{{"listen_port": b.Port, "status": status}}
	if t.Server == 0 {
		return object{"type": "ip", "ip": object{"ip": t.IP}, "health_status": health}
	}
	return object{"type": "server", "server": object{"id": t.Server}, "use_private_ip": t.UsePrivateIP, "health_status": health}
}
