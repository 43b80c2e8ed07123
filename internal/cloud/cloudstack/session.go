package cloudstack

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/decom/decom/internal/cloud/quota"
	"github.com/decom/decom/internal/teardown"
)

// everyProject is the project ID that stands for all that the caller may see.
const everyProject = "-1"

// session implements cloud.Session.
type session struct {
	api       caller
	account   *quota.Account
	endpoint  string
	instance  teardown.Instance
	projectID string
}

// paced keeps a caller within the account's budget.
type paced struct {
	caller
	account *quota.Account
}

func (p paced) call(ctx context.Context, command string, params url.Values) (json.RawMessage, error) {
	if err := p.account.Wait(ctx); err != nil {
		return nil, err
	}
	value, err := p.caller.call(ctx, command, params)
	p.account.Answered(hasCode(err, codeThrottled))
	return value, err
}

type named struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (n named) identified() bool { return isID(n.ID) }

func (s *session) Close() { s.api.close() }

func (s *session) findProject(ctx context.Context) error {
	name := s.instance.Scope.Project
	if name == "" {
		return nil
	}
	projects, err := list[named](ctx, s.api, "listProjects", "project", url.Values{"name": {name}, "listall": {"true"}})
	if err != nil {
		return err
	}
	// The filter also matches parts of names.
	projects = slices.DeleteFunc(projects, func(p named) bool { return p.Name != name })
	if len(projects) != 1 {
		return teardown.Block(teardown.ReasonBadInput,
			fmt.Sprintf("the keys in %s see %s named %q", s.instance.Scope.Credentials, teardown.Count(len(projects), "project"), name),
			"correct spec.project of the CloudStackFailureDomain, or use keys that belong to that one project")
	}
	s.projectID = projects[0].ID
	return nil
}

// scoped adds what a list needs to see the instance's account or project. Without it, lists are silently empty.
func (s *session) scoped(params url.Values) url.Values { return inProject(s.projectID, params) }

func inProject(projectID string, params url.Values) url.Values {
	params.Set("listall", "true")
	if projectID != "" {
		params.Set("projectid", projectID)
	}
	return params
}
