package cloudstack

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
)

func (c *Cloud) mayTouch(caller Account, owner Owner) bool {
	switch {
	case caller.Admin:
		return true
	case owner.ProjectID != "":
		return slices.Contains(c.projects.must(owner.ProjectID).Members, caller.Name)
	default:
		return owner.Account == caller.Name
	}
}

// scope returns the filter that a list applies without telling the caller.
func (c *Cloud) scope(req *request) (func(Owner) bool, *Error) {
	projectID, account := req.params["projectid"], req.params["account"]
	switch {
	case projectID != "" && account != "":
		return nil, invalid("Account and projectId cannot be given together")
	case projectID == "-1":
		return func(o Owner) bool { return o.ProjectID != "" && c.mayTouch(req.caller, o) }, nil
	case projectID != "":
		return c.projectScope(req)
	case account != "" && !c.mayTouch(req.caller, Owner{Account: account}):
		return nil, notPermitted(req.caller, account)
	case account == "" && req.caller.Admin && req.params["id"] != "":
		return func(Owner) bool { return true }, nil
	case account == "" && req.caller.Admin && req.flag("listall"):
		return func(o Owner) bool { return o.ProjectID == "" }, nil
	}
	account = cmp.Or(account, req.caller.Name)
	return func(o Owner) bool { return o.ProjectID == "" && o.Account == account }, nil
}

func (c *Cloud) projectScope(req *request) (func(Owner) bool, *Error) {
	project, err := c.projects.require(req, "projectid")
	switch {
	case err != nil:
		return nil, err
	case project.removed:
		return nil, invalid("Unable to find project " + project.ID)
	case !c.mayTouch(req.caller, Owner{ProjectID: project.ID}):
		return nil, notPermitted(req.caller, project.ID)
	}
	return func(o Owner) bool { return o.ProjectID == project.ID }, nil
}

func (c *Cloud) hidden(caller Account, vm *VM) bool {
	return vm.State == Expunged || vm.in(Destroyed, Expunging) && !caller.Admin && !c.settings.ShowUsersDestroyed
}

// paged cuts a list as the request asks, or silently at the server's page size.
func paged[Item any](c *Cloud, req *request, key string, items []Item) (json.RawMessage, *Error) {
	limit := cmp.Or(c.settings.PageSize, 500)
	pageText, sizeText := req.params["page"], req.params["pagesize"]
	switch {
	case pageText == "" && sizeText == "":
		return listing(key, len(items), items[:min(limit, len(items))]), nil
	case pageText == "" && sizeText == "-1":
		return listing(key, len(items), items), nil
	}
	page, pageErr := strconv.Atoi(pageText)
	size, sizeErr := strconv.Atoi(sizeText)
	if pageErr != nil || sizeErr != nil || page < 1 || size < 1 {
		return nil, unparsable(`"page" and "pagesize" must be given together, as positive numbers`)
	}
	if size > limit {
		return nil, invalid("Page size cannot exceed the maximum of " + strconv.Itoa(limit))
	}
	first := min((page-1)*size, len(items))
	return listing(key, len(items), items[first:min(first+size, len(items))]), nil
}

func listing[Item any](key string, total int, items []Item) json.RawMessage {
	fields := map[string]json.RawMessage{}
	if total > 0 {
		fields["count"] = encode(total)
	}
	if len(items) > 0 {
		fields[key] = encode(items)
	}
	return encode(fields)
}
