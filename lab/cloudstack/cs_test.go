//go:build e2e

package cloudstack

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// The cs client was written against real clouds, so it checks the simulator's reading of the protocol.
func TestIndependentClientIsServed(t *testing.T) {
	program, err := exec.LookPath("cloudstack") // Debian's name for it.
	if err != nil {
		program, err = exec.LookPath("cs")
	}
	require.NoError(t, err, "install the cs client, as with: apt-get install cs")
	f := newFixture(t, Settings{})
	cs := func(secret string, args ...string) (string, error) {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Env = []string{"CLOUDSTACK_ENDPOINT=" + f.url, "CLOUDSTACK_KEY=" + f.user.Key, "CLOUDSTACK_SECRET=" + secret}
		out, err := cmd.CombinedOutput()
		return string(out), err
	}

	for _, args := range [][]string{
		{"listVirtualMachines"},
		{"--post", "listVirtualMachines"},
		{"listLoadBalancerRuleInstances", "id=" + f.rule.ID},
	} {
		out, err := cs(f.user.Secret, args...)
		require.NoError(t, err, out)
		require.Contains(t, out, f.vm.ID, args)
	}

	out, _ := cs("wrong", "listVirtualMachines") // Its exit code on a refusal is not the simulator's concern.
	require.Contains(t, out, "401")
	require.NotContains(t, out, f.vm.ID)
}
