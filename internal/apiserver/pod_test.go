package apiserver

import (
	"net"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/internal/teardown"
)

func TestThePodCarriesItsOrderAndNoOtherPrivilege(t *testing.T) {
	node := &corev1.Node{}
	node.Name, node.UID, node.Status.NodeInfo.BootID = "cp-1", "node-uid", "--boot id"
	node.Status.Addresses = []corev1.NodeAddress{{Address: "192.0.2.7"}, {Address: "cp-1"}, {Address: "2001:db8::7"}}
	stop := teardown.APIServerStop{Began: time.Now().UTC().Truncate(time.Second), ShutdownDelay: time.Hour}
	order := NewOrder(teardown.Machine{Addresses: []string{"192.0.2.7", "--port=1"}}, node, Server{Port: 8443}, stop)
	spec := Helper{Image: "decom:1", Node: node, Order: order}.object().Spec

	var read Order
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	read.AddFlags(flags)
	require.NoError(t, flags.Parse(spec.Containers[0].Command[2:]))
	assert.Equal(t, Order{
		Addresses: []net.IP{net.ParseIP("192.0.2.7"), net.ParseIP("2001:db8::7")}, Port: 8443, BootID: "--boot id",
		StartBy: stop.Began.Add(25 * time.Second), Deadline: stop.Began.Add(4 * time.Minute), Grace: 2*time.Minute + 3*time.Second,
	}, read)

	assert.True(t, spec.HostPID)
	assert.False(t, spec.HostNetwork || spec.HostIPC || *spec.AutomountServiceAccountToken)
	assert.Empty(t, spec.Volumes)
	assert.Equal(t, corev1.RestartPolicyNever, spec.RestartPolicy)
	assert.LessOrEqual(t, *spec.ActiveDeadlineSeconds, int64(240))
	assert.Nil(t, spec.Containers[0].SecurityContext.Privileged)
	assert.Equal(t, &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"KILL"}}, spec.Containers[0].SecurityContext.Capabilities)
}
