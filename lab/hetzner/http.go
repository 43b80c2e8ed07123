package hetzner

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// identify turns the first number of a path into {id}.
func identify(method, path string) (Operation, int64) {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if id, err := strconv.ParseInt(part, 10, 64); err == nil {
			parts[i] = "{id}"
			return Operation(method + " " + strings.Join(parts, "/")), id
		}
	}
	return Operation(method + " " + path), 0
}

// ServeHTTP is the Cloud API.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, versioned := strings.CutPrefix(r.URL.Path, "/v1")
	if !versioned {
		http.NotFound(w, r)
		return
	}
	call := Call{Source: FromWire, Target: readTarget(r)}
	call.Operation, call.ID = identify(r.Method, path)
	var readOnly bool
	call.Account, readOnly = c.bearer(r.Header.Get("Authorization"))
	c.serve(w, call, func(injected *InjectedFault) (int, object) {
		var body object
		refusal := c.refuse(w.Header(), call, readOnly, injected.fault)
		if refusal == nil {
			body, refusal = c.answer(call, r.URL.Query(), injected)
		}
		switch {
		case refusal != nil:
			return refusal.Status, object{"error": object{"code": refusal.Code, "message": refusal.Message, "details": nil}}
		case r.Method == http.MethodPost:
			return http.StatusCreated, body
		}
		return http.StatusOK, body
	})
}

// readTarget returns the zero Target for a body that names none.
func readTarget(r *http.Request) Target {
	var body struct {
		Type         string
		Server       struct{ ID int64 }
		IP           struct{ IP string }
		UsePrivateIP bool `json:"use_private_ip"`
	}
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		return Target{}
	}
	return map[string]Target{
		"server": {Server: body.Server.ID, UsePrivateIP: body.UsePrivateIP},
		"ip":     {IP: body.IP.IP, UsePrivateIP: body.UsePrivateIP},
	}[body.Type]
}

func (c *Cloud) bearer(header string) (account string, readOnly bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.accounts {
		if header == "Bearer "+a.Token || header == "Bearer "+a.ReadOnlyToken {
			return a.Name, header != "Bearer "+a.Token
		}
	}
	return "", false
}

// bucket is a rate limit's bucket, which refills evenly over an hour.
type bucket struct {
	used float64
	at   time.Time
}

func (c *Cloud) spend(key string, perHour int) (remaining int, allowed bool) {
	a := cmp.Or(c.buckets[key], &bucket{at: time.Now()})
	c.buckets[key] = a
	a.used, a.at = max(0, a.used-time.Since(a.at).Hours()*float64(perHour)), time.Now()
	allowed = a.used+1 <= float64(perHour)
	if allowed {
		a.used++
	}
	return perHour - int(a.used+0.5), allowed
}

func (c *Cloud) refuse(header http.Header, call Call, readOnly bool, fault Fault) *Error {
	if call.Account == "" {
		return &Error{http.StatusUnauthorized, "unauthorized", "unable to authenticate"}
	}
	limit := cmp.Or(c.settings.RequestsPerHour, 3600)
	remaining, allowed := c.spend(call.Account, limit)
	header.Set("RateLimit-Limit", strconv.Itoa(limit))
	header.Set("RateLimit-Remaining", strconv.Itoa(remaining))
	header.Set("RateLimit-Reset", strconv.FormatInt(time.Now().Unix()+int64((limit-remaining)*3600/limit), 10))
	switch {
	case !allowed || fault.Effect == Throttle:
		return &Error{http.StatusTooManyRequests, "rate_limit_exceeded", "limit of requests per hour reached"}
	case fault.Effect == Deny:
		return &Error{http.StatusForbidden, "forbidden", "insufficient permissions"}
	case fault.Effect == Fail:
		return &Error{cmp.Or(fault.Status, http.StatusInternalServerError), cmp.Or(fault.Code, "server_error"), "the request failed"}
	case readOnly && call.Changes():
		return &Error{http.StatusForbidden, "token_readonly", "the token is only allowed to perform GET requests"}
	}
	return nil
}

func (c *Cloud) answer(call Call, query url.Values, injected *InjectedFault) (object, *Error) {
	var rows []object
	switch call.Operation {
	case GetServer:
		server, refusal := c.findServer(call.Account, call.ID)
		if refusal != nil {
			return nil, refusal
		}
		return object{"server": serverJSON(server)}, nil
	case GetBalancer:
		balancer, refusal := c.findBalancer(call.Account, call.ID)
		if refusal != nil {
			return nil, refusal
		}
		return object{"load_balancer": c.balancerJSON(balancer)}, nil
	case GetPrimaryIP:
		ip := c.primaryIPs[call.ID]
		if ip == nil || ip.Deleted || ip.Account != call.Account {
			return nil, notFound("primary IP")
		}
		return object{"primary_ip": primaryIPJSON(ip)}, nil
	case ListServers:
		for _, server := range c.selected(call.Account, query.Get("label_selector")) {
			rows = append(rows, serverJSON(server))
		}
		return c.page("servers", rows, query), nil
	case ListActions:
		for _, a := range byID(c.actions) {
			if a.account == call.Account && slices.Contains(query["id"], strconv.FormatInt(a.id, 10)) {
				rows = append(rows, actionJSON(a))
			}
		}
		return c.page("actions", rows, query), nil
	case DeleteServer, Reboot, Reset, PowerOn, Shutdown, AddTarget, RemoveTarget:
		a, refusal := c.change(call, injected)
		if refusal != nil {
			return nil, refusal
		}
		return object{"action": actionJSON(a)}, nil
	case RobotGetServer, RobotGetReset, RobotReset:
	}
	return nil, notFound("route")
}

func (c *Cloud) page(key string, rows []object, query url.Values) object {
	number, _ := strconv.Atoi(query.Get("page"))
	size, _ := strconv.Atoi(query.Get("per_page"))
	number, size = max(number, 1), min(cmp.Or(max(size, 0), 25), cmp.Or(c.settings.PageSize, 50))
	pagination := object{"page": number, "per_page": size, "next_page": nil, "total_entries": len(rows)}
	if number*size < len(rows) {
		pagination["next_page"] = number + 1
	}
	shown := append([]object{}, rows[min((number-1)*size, len(rows)):min(number*size, len(rows))]...)
	return object{key: shown, "meta": object{"pagination": pagination}}
}
