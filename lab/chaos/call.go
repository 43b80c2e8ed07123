package chaos

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
)

// call is a request of decom's, as a proxy sees it.
type call struct {
	api          api
	method, path string
	query        string
	body         []byte
	upgrade      bool
}

// readCall leaves the request as it was, so that it can still be sent.
func readCall(to api, r *http.Request) (c call, err error) {
	c = call{api: to, method: r.Method, path: r.URL.Path, query: r.URL.RawQuery, upgrade: r.Header.Get("Upgrade") != ""}
	if r.Body != nil {
		c.body, err = io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(c.body))
	}
	return c, err
}

// command is CloudStack's command, or etcd's method.
func (c call) command() string {
	if c.api == etcdAPI {
		return path.Base(c.path)
	}
	form, _ := url.ParseQuery(c.query + "&" + string(c.body)) // What cannot be parsed has no command.
	return form.Get("command")
}

// isEffect reports whether the call is a side effect. It lists only the reads, so an unknown call counts as a side effect.
func (c call) isEffect() bool {
	switch c.api {
	case cloudAPI:
		return !strings.HasPrefix(c.command(), "list") && !strings.HasPrefix(c.command(), "query")
	case etcdAPI:
		return c.method != http.MethodGet && !slices.Contains([]string{"Range", "Status", "MemberList"}, c.command())
	default:
		return c.method != http.MethodGet && !c.upgrade && path.Base(c.path) != "selfsubjectaccessreviews"
	}
}

func (c call) mentions(text string) bool {
	return strings.Contains(c.path, text) || strings.Contains(c.query, text) || bytes.Contains(c.body, []byte(text))
}

// patch is a JSON merge patch of a Kubernetes object.
type patch struct {
	Metadata struct {
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
	Spec map[string]json.RawMessage `json:"spec"`
}

func (c call) patch() (p patch) {
	if c.method == http.MethodPatch {
		_ = json.Unmarshal(c.body, &p) // Another kind of patch gets a name without fields.
	}
	return p
}

// kind names a side effect by what it changes, so that the name means the same in every run.
// annotations are the values that the run has written so far to objects of this resource.
func (c call) kind(annotations map[string]string) string {
	if c.api == cloudAPI || c.api == etcdAPI {
		return string(c.api) + ":" + c.command()
	}
	kind := string(c.api) + ":" + strings.ToLower(c.method) + "-" + resourceOf(c.path)
	p := c.patch()
	fields := slices.Collect(maps.Keys(p.Spec))
	for key, value := range p.Metadata.Annotations {
		if value == nil {
			fields = append(fields, "-"+shortKey(key))
		} else {
			fields = append(fields, changedFields(shortKey(key), annotations[key], *value)...)
		}
	}
	slices.Sort(fields)
	if len(fields) > 0 {
		kind += ":" + strings.Join(fields, ",")
	}
	return kind
}

// resourceOf returns the resource and subresource of a Kubernetes path.
func resourceOf(urlPath string) string {
	parts := strings.Split(strings.Trim(urlPath, "/"), "/")
	prefix := 3
	if parts[0] == "api" {
		prefix = 2
	}
	parts = parts[min(prefix, len(parts)-1):]
	if parts[0] == "namespaces" && len(parts) > 2 {
		parts = parts[2:]
	}
	if len(parts) > 2 {
		return parts[0] + "." + parts[2]
	}
	return parts[0]
}

func shortKey(key string) string {
	if name := path.Base(key); name != "decom" {
		return name
	}
	// All hooks of decom's have the same name, so the key's prefix identifies a hook.
	stage, _, _ := strings.Cut(key, ".")
	return stage
}

// changedFields looks into a value that is a JSON object, since most of a run's writes go to one such annotation.
func changedFields(name, before, after string) []string {
	var was, is map[string]json.RawMessage
	if json.Unmarshal([]byte(after), &is) != nil {
		return []string{name}
	}
	if json.Unmarshal([]byte(before), &was) != nil {
		return []string{name}
	}
	var fields []string
	for field, value := range is {
		if !bytes.Equal(was[field], value) {
			fields = append(fields, name+"."+field)
		}
	}
	for field := range was {
		if is[field] == nil {
			fields = append(fields, "-"+name+"."+field)
		}
	}
	return fields
}
