package cloudstack

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/cloud"
	"github.com/decom/decom/internal/teardown"
	sim "github.com/decom/decom/lab/cloudstack"
)

func (f *fixture) audit() (cloud.Audit, error) {
	defer func() { assert.Zero(f.t, f.Changes()) }()
	return f.session().(cloud.Auditor).Audit(f.t.Context())
}

// listRole answers listApis with the shipped role, less one command.
func (f *fixture) listRole(without string) {
	text, err := os.ReadFile("../../../deploy/clouds/cloudstack-role.csv")
	require.NoError(f.t, err)
	var apis []string
	for line := range strings.Lines(string(text)) {
		if command, _, allowed := strings.Cut(line, ",allow,"); allowed && command != without {
			apis = append(apis, fmt.Sprintf(`{"name":%q}`, command))
		}
	}
	f.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("command") != "listApis" {
			f.cloud.ServeHTTP(w, r)
			return
		}
		fmt.Fprintf(w, `{"listapisresponse":{"count":%d,"api":[%s]}}`, len(apis), strings.Join(apis, ","))
	}))
}

func TestAnAuditProvesTheRoleOnlyIfItIsListed(t *testing.T) {
	f := newFixture(t, "")
	audit, err := f.audit()
	require.NoError(t, err)
	assert.Contains(t, audit.Unproven.What, "removeFromLoadBalancerRule")
	require.Len(t, audit.TCPOnly, 1)
	assert.Contains(t, audit.TCPOnly[0].What, f.rule.ID)

	f.listRole("")
	audit, err = f.audit()
	require.NoError(t, err)
	assert.Equal(t, cloud.Audit{TCPOnly: audit.TCPOnly}, audit)

	f.listRole("removeFromLoadBalancerRule")
	audit, err = f.audit()
	require.NoError(t, err)
	require.Len(t, audit.Denied, 1)
	assert.Equal(t, "the role lacks removeFromLoadBalancerRule", audit.Denied[0].What)

	f.listRole("rebootVirtualMachine")
	audit, err = f.audit()
	require.NoError(t, err)
	assert.Empty(t, audit.Denied)
	require.Len(t, audit.Limits, 1)
	assert.Contains(t, audit.Limits[0].What, "rebootVirtualMachine")
}

func TestAnAuditNamesAReadThatIsDenied(t *testing.T) {
	f := newFixture(t, "")
	f.cloud.Inject(sim.Fault{Command: "listLoadBalancerRules", Effect: sim.Deny})
	_, err := f.audit()
	f.assertBlocked(err, teardown.ReasonCloudDenied, "allow listLoadBalancerRules")
}
