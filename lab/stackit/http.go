package stackit

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/google/uuid"
)

// object is a JSON object of a reply.
type object = map[string]any

// reply is an HTTP status with a JSON body, which may be nil.
type reply struct {
	status int
	body   object
}

func refusal(status int, message string) reply {
	return reply{status, object{"code": status, "msg": message}}
}

func notFound(what string) reply { return refusal(http.StatusNotFound, what+" not found") }

// request is a call with its arguments.
type request struct {
	Call
	query url.Values
	body  []byte
}

// covers reports whether the resource is in the request's project and region.
func (r request) covers(resource Resource) bool {
	return resource.Project == r.Project && resource.Region == r.Region
}

func (r request) sees(resource Resource) bool { return r.covers(resource) && resource.Exists() }

var operations = map[Operation]func(*Cloud, request) reply{
	ListServers: (*Cloud).listServers, CreateServer: (*Cloud).createServer, GetServer: (*Cloud).getServer,
	DeleteServer: (*Cloud).deleteServer, RebootServer: (*Cloud).rebootServer, StartServer: (*Cloud).startServer,
	ListServerNICs: (*Cloud).listNICs, ListProjectNICs: (*Cloud).listNICs, ListNICs: (*Cloud).listNICs,
	GetProjectNIC: (*Cloud).getNIC, GetNIC: (*Cloud).getNIC, DeleteNIC: (*Cloud).deleteNIC,
	GetNetwork:  (*Cloud).getNetwork,
	ListVolumes: (*Cloud).listVolumes, GetVolume: (*Cloud).getVolume, DeleteVolume: (*Cloud).deleteVolume,
}

var scopedPath = regexp.MustCompile(`^/v2/projects/([^/]*)/regions/([^/]*)/(.*)$`)

// identify does not clean the path as a ServeMux would, which would hide an empty ID.
func identify(method, path string) Call {
	scoped := scopedPath.FindStringSubmatch(path)
	if scoped == nil {
		operation := Operation(method + " " + path)
		return Call{Operation: operation, Malformed: operation != IssueToken}
	}
	call := Call{Project: scoped[1], Region: scoped[2], Malformed: !isID(scoped[1]) || scoped[2] == ""}
	parts := strings.Split(scoped[3], "/")
	for i := 1; i < len(parts); i += 2 {
		call.Malformed = call.Malformed || !isID(parts[i])
		if parts[i-1] == "networks" {
			call.Network, parts[i] = parts[i], "{network}"
		} else {
			call.ID, parts[i] = parts[i], "{id}"
		}
	}
	call.Operation = Operation(method + " /" + strings.Join(parts, "/"))
	call.Malformed = call.Malformed || operations[call.Operation] == nil
	return call
}

func isID(text string) bool { return len(text) == 36 && uuid.Validate(text) == nil }

// ServeHTTP is the IaaS API and the token service.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_ = r.ParseForm() // A broken form lacks the assertion, and is refused for that.
	body, _ := io.ReadAll(r.Body)
	call, caller := identify(r.Method, r.URL.Path), c.caller(r)
	call.Source = FromWire
	if r.UserAgent() == ProviderAgent {
		call.Source = FromProvider
	}
	if caller != nil {
		call.Account = caller.Name
	}
	fault := c.admit(call)
	c.sleep(fault.Delay)
	if fault.Effect == HTML {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(cmp.Or(fault.Status, http.StatusBadGateway))
		_, _ = io.WriteString(w, "<html><body><h1>Something went wrong</h1></body></html>")
		return
	}
	c.mu.Lock()
	answer := c.answer(request{call, r.URL.Query(), body}, caller, fault)
	text, err := json.Marshal(answer.body)
	c.mu.Unlock()
	switch {
	case err != nil || fault.Effect == DropReply:
		panic(http.ErrAbortHandler)
	case answer.body == nil:
		w.WriteHeader(answer.status)
	default:
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(answer.status)
		_, _ = w.Write(text)
	}
}

func (c *Cloud) answer(r request, caller *account, fault Fault) reply {
	switch {
	case fault.Effect == Throttle:
		return refusal(http.StatusTooManyRequests, "too many requests")
	case fault.Effect == Deny:
		return refusal(http.StatusForbidden, "access denied")
	case fault.Effect == Fail:
		return refusal(cmp.Or(fault.Status, http.StatusInternalServerError), "the request failed")
	case r.Malformed:
		return notFound("route")
	case caller == nil:
		return refusal(http.StatusUnauthorized, "unable to authenticate")
	case r.Operation == IssueToken:
		return c.issueToken(caller)
	case r.Project != caller.Project && c.settings.HideProjects:
		return notFound("project")
	case r.Project != caller.Project:
		return refusal(http.StatusForbidden, "access denied")
	case r.Region != Region && r.Region != OtherRegion:
		return notFound("region")
	case r.Network != "" && !c.hasNetwork(r, r.Network):
		return notFound("network")
	}
	if nic := c.nic(r.ID); nic != nil && fault.Effect == Vanish {
		nic.remove("")
	}
	return operations[r.Operation](c, r)
}
