package teardown

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARunThatNoStarterCouldHaveOpenedIsRefused(t *testing.T) {
	valid := Request{Machine: Target{Namespace: "prod", Name: "md-1", UID: "uid", Cluster: "demo"}, Trigger: Deletion}
	assert.Empty(t, valid.Refusal(valid.Machine.WorkflowID()))
	assert.Contains(t, valid.Refusal("by-hand"), "must have the workflow ID machine:prod:md-1:uid")
	for want, spoil := range map[string]func(*Request){
		"must give the Machine's":  func(r *Request) { *r = Request{} },
		"namespace, name, uid":     func(r *Request) { r.Machine.Name = "prod/md-1" },
		`"delete" is no trigger`:   func(r *Request) { r.Trigger = "delete" },
		`"capi" is no machine API`: func(r *Request) { r.Machine.API = "capi" },
	} {
		request := valid
		spoil(&request)
		assert.Contains(t, request.Refusal(request.Machine.WorkflowID()), want)
	}
}

func TestEachInstallationHasAQueueOfItsOwn(t *testing.T) {
	one := Installation{Cluster: "uid-a", Namespace: "decom-system"}
	// Open runs wait on this name, so it must never change.
	assert.Equal(t, "decom-375535a7dc", one.Queue("decom"))
	assert.NotEqual(t, one.Queue("decom"), Installation{Cluster: "uid-b", Namespace: one.Namespace}.Queue("decom"))
	assert.NotEqual(t, one.Queue("decom"), Installation{Cluster: one.Cluster, Namespace: "other"}.Queue("decom"))
}
