package cloudstack

import (
	"net/url"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const listVMs = "listVirtualMachines"

func TestSigningVector(t *testing.T) {
	form := url.Values{
		"apiKey": {"KEY"}, "command": {listVMs}, "expires": {"2030-01-01T00:00:00Z"},
		"keyword": {"a b*~+/"}, "response": {"json"}, "signatureversion": {"3"},
	}
	assert.Equal(t, "XBcDl0bgZLcSIZu+vezH51yJO5g=", signature(form, "SECRET"))
}

func TestRefusals(t *testing.T) {
	f := newFixture(t, Settings{})
	wrongSecret := Account{Key: f.user.Key, Secret: "wrong"}
	assert.Equal(t, 401, f.call(wrongSecret, listVMs).status)
	assert.Equal(t, 401, f.call(Account{}, listVMs).status)
	assert.Equal(t, 401, f.call(f.user, listVMs, "expires", "2020-01-01T00:00:00Z").status)
	assert.Equal(t, 200, f.call(f.user, listVMs, "expires", "2099-01-01T00:00:00+0000").status)
	assert.Equal(t, 431, f.call(f.user, listVMs, "name", "a\n").status)
	assert.Equal(t, "errorresponse", f.call(f.user, "noSuchCommand").key)

	f.Inject(Fault{Effect: Deny})
	denied := f.call(wrongSecret, listVMs)
	assert.Equal(t, 432, denied.status, "the role is checked before the signature")
	assert.Equal(t, "errorresponse", denied.key)
}

func TestPaging(t *testing.T) {
	f := newFixture(t, Settings{PageSize: 2})
	f.AddVM(VMSpec{Name: "node-2", Owner: f.vm.Owner})
	f.AddVM(VMSpec{Name: "node-3", Owner: f.vm.Owner})

	cut := f.call(f.user, listVMs)
	assert.Equal(t, 3, cut.Count)
	assert.Len(t, cut.VMs, 2)
	assert.Len(t, f.call(f.user, listVMs, "page", "2", "pagesize", "2").VMs, 1)
	assert.Len(t, f.call(f.user, listVMs, "pagesize", "-1").VMs, 3)
	assert.JSONEq(t, `{"count":3}`, f.call(f.user, listVMs, "page", "3", "pagesize", "2").body)
	assert.Equal(t, 431, f.call(f.user, listVMs, "page", "1").status)
	assert.Equal(t, 431, f.call(f.user, listVMs, "page", "1", "pagesize", "3").status)
}

func TestScopeFiltersSilently(t *testing.T) {
	f := newFixture(t, Settings{})
	stranger := f.AddAccount(Account{Name: "stranger"})
	project := f.AddProject("team", "user")
	inProject := f.AddVM(VMSpec{Name: "shared", Owner: Owner{ProjectID: project.ID}})

	assert.Equal(t, "{}", f.call(stranger, listVMs, "id", f.vm.ID).body)
	assert.Equal(t, 531, f.call(stranger, "destroyVirtualMachine", "id", f.vm.ID).status)
	assert.Equal(t, "{}", f.call(f.admin, "listVolumes", "virtualmachineid", f.vm.ID).body)
	assert.Equal(t, 2, f.call(f.admin, "listVolumes", "virtualmachineid", f.vm.ID, "listall", "true").Count)
	assert.Equal(t, "{}", f.call(f.user, listVMs, "id", inProject.ID, "listall", "true").body)
	assert.Equal(t, 1, f.call(f.user, listVMs, "id", inProject.ID, "projectid", project.ID).Count)
	assert.Equal(t, 1, f.call(f.user, listVMs, "projectid", "-1").Count)
	assert.Equal(t, 1, f.call(f.admin, listVMs, "id", inProject.ID).Count)
	assert.Equal(t, 531, f.call(stranger, listVMs, "projectid", project.ID).status)
	assert.Equal(t, 1, f.call(f.user, "listProjects", "name", "team").Count)
	assert.Contains(t, f.call(f.user, listVMs, "id", uuid.NewString()).Text, "entity does not exist")
}

func TestFaults(t *testing.T) {
	f := newFixture(t, Settings{})
	f.Inject(Fault{Command: listVMs, Effect: Throttle, Times: 1})
	f.Inject(Fault{Command: listVMs, Effect: Fail, Code: 503, Times: 1})
	f.Inject(Fault{Command: listVMs, Effect: HTML, Times: 1})
	f.Inject(Fault{Command: listVMs, Delay: 20 * time.Millisecond, Times: 1})
	f.Inject(Fault{Account: "admin", Effect: Deny})

	assert.Equal(t, 429, f.call(f.user, listVMs).status)
	assert.Equal(t, 503, f.call(f.user, listVMs).status)
	page, err := f.post(signedForm(f.user, listVMs))
	require.ErrorContains(t, err, "invalid character '<'")
	assert.Equal(t, 502, page.status)
	began := time.Now()
	assert.Equal(t, 1, f.call(f.user, listVMs).Count)
	assert.GreaterOrEqual(t, time.Since(began), 20*time.Millisecond)
}

func TestDroppedReplyStillActs(t *testing.T) {
	f := newFixture(t, Settings{})
	f.Inject(Fault{Effect: DropReply, Times: 1})
	_, err := f.post(signedForm(f.user, "rebootVirtualMachine", "id", f.vm.ID))
	require.Error(t, err)
	require.Zero(t, f.job("rebootVirtualMachine", "id", f.vm.ID))
	assert.Equal(t, 2, f.VM(f.vm.ID).Reboots)
}

func TestHeldJobStaysPendingUntilCleared(t *testing.T) {
	f := newFixture(t, Settings{})
	hold := f.Inject(Fault{Command: "destroyVirtualMachine", Effect: HoldJob})
	jobID := f.call(f.user, "destroyVirtualMachine", "id", f.vm.ID).JobID
	assert.Zero(t, f.call(f.user, "queryAsyncJobResult", "jobid", jobID).JobStatus)
	assert.Equal(t, Running, f.VM(f.vm.ID).State)
	hold.Clear()
	require.Zero(t, f.finish(jobID))
	assert.Equal(t, Destroyed, f.VM(f.vm.ID).State)
}

func TestCallLogNamesTheCallerAndHoldsNoKey(t *testing.T) {
	f := newFixture(t, Settings{})
	f.call(f.user, listVMs, "id", f.vm.ID)
	_, err := f.Session(f.user, "").ByID(f.vm.ID)
	require.NoError(t, err)

	require.Len(t, f.Calls(), 2)
	require.Len(t, f.WireCalls(), 1)
	call := f.WireCalls()[0]
	assert.Equal(t, "user", call.Account)
	assert.True(t, call.Mentions(f.vm.ID))
	assert.NotContains(t, call.Params, "apikey")
	assert.NotContains(t, call.Params, "signature")
}
