package hetzner

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// Robot blocks the caller's address after this many failed logins, for this long. All callers share one here.
const (
	allowedFailedLogins = 3
	loginBlock          = 10 * time.Minute
)

// Robot returns the handler of the Robot web service.
func (c *Cloud) Robot() http.Handler { return http.HandlerFunc(c.serveRobot) }

// Violations lists the requests that nobody may send to Robot: any beyond its three operations, since one of
// the others ends a rental contract, and any reset but hw and sw. A test must fail if there is one.
func (c *Cloud) Violations() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.violations)
}

// RobotBlocked reports whether failed logins have locked every caller out.
func (c *Cloud) RobotBlocked() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Before(c.blockedUntil)
}

func (c *Cloud) serveRobot(w http.ResponseWriter, r *http.Request) {
	call := Call{Source: FromRobot, ResetType: r.PostFormValue("type")}
	call.Operation, call.ID = identify(r.Method, r.URL.Path)
	perHour := map[Operation]int{RobotGetServer: 200, RobotGetReset: 500, RobotReset: 50}[call.Operation]
	user, password, _ := r.BasicAuth()

	c.mu.Lock()
	if i := slices.IndexFunc(c.accounts, func(a Account) bool { return a.RobotUser == user && a.RobotPassword == password }); i >= 0 {
		call.Account = c.accounts[i].Name
	}
	if perHour == 0 || call.Operation == RobotReset && call.ResetType != "hw" && call.ResetType != "sw" {
		c.violations = append(c.violations, r.Method+" "+r.URL.Path+" "+r.PostForm.Encode())
	}
	c.mu.Unlock()

	c.serve(w, call, func(injected *InjectedFault) (int, object) {
		switch fault := injected.fault; {
		case time.Now().Before(c.blockedUntil):
			return robotError(http.StatusForbidden, "FORBIDDEN")
		case call.Account == "" || fault.Effect == Deny:
			c.failedLogins++
			if c.failedLogins == allowedFailedLogins {
				c.failedLogins, c.blockedUntil = 0, time.Now().Add(loginBlock)
			}
			return robotError(http.StatusUnauthorized, "UNAUTHORIZED")
		case perHour == 0:
			return robotError(http.StatusNotFound, "NOT_FOUND")
		case fault.Effect == Fail:
			return robotError(cmp.Or(fault.Status, http.StatusInternalServerError), cmp.Or(fault.Code, "INTERNAL_ERROR"))
		}
		if _, allowed := c.spend(call.Account+" "+string(call.Operation), perHour); !allowed || injected.fault.Effect == Throttle {
			return http.StatusForbidden, object{"error": object{
				"status": http.StatusForbidden, "code": "RATE_LIMIT_EXCEEDED", "message": "Rate limit exceeded", "max_request": perHour, "interval": 3600,
			}}
		}
		return c.answerRobot(call)
	})
}

func robotError(status int, code string) (int, object) {
	return status, object{"error": object{"status": status, "code": code, "message": http.StatusText(status)}}
}

func (c *Cloud) answerRobot(call Call) (int, object) {
	metal := c.metal[call.ID]
	if metal == nil || metal.Account != call.Account {
		return robotError(http.StatusNotFound, "SERVER_NOT_FOUND")
	}
	body := object{"server_ip": metal.IPv4, "server_ipv6_net": metal.IPv6, "server_number": metal.Number}
	switch {
	case call.Operation == RobotGetServer:
		body["server_name"], body["status"], body["cancelled"] = metal.Name, "ready", false
		return http.StatusOK, object{"server": body}
	case len(metal.ResetTypes) == 0:
		return robotError(http.StatusNotFound, "RESET_NOT_AVAILABLE")
	case call.Operation == RobotGetReset:
		body["type"], body["operating_status"] = metal.ResetTypes, "not supported"
	case !slices.Contains(metal.ResetTypes, call.ResetType):
		return robotError(http.StatusBadRequest, "INVALID_INPUT")
	default:
		body["type"] = call.ResetType
		if kind, reboots := map[string]EventKind{"hw": VMReset, "sw": VMRebooted}[call.ResetType]; reboots {
			c.emit(Event{Kind: kind, Metal: *metal})
		}
	}
	return http.StatusOK, object{"reset": body}
}
