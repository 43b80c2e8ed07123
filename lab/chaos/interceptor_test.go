package chaos

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const destroyCall = "command=destroyVirtualMachine&id=vm-1"

// fixture is a trial's interceptor in front of a server that counts what arrives.
type fixture struct {
	*trial
	interceptor interceptor
	address     string
	arrived     atomic.Int32
}

func newFixture(t *testing.T, f *fault) *fixture {
	r := &fixture{trial: newTrial(testCase{scenario: workerDeletion, fault: f, point: point{name: "cloud:destroyVirtualMachine"}}, nil, 1)}
	r.names = []string{"vm-1"}
	r.interceptor.setTrials([]*trial{r.trial})
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { r.arrived.Add(1) }))
	t.Cleanup(server.Close)
	var err error
	r.address, err = r.interceptor.proxyTo(cloudAPI, server.URL).serve(t.Context())
	require.NoError(t, err)
	return r
}

// send returns a channel that gets the call's end.
func (r *fixture) send(ctx context.Context, form string) <-chan error {
	ended := make(chan error, 1)
	go func() {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.address, strings.NewReader(form))
		if err == nil {
			var reply *http.Response
			if reply, err = http.DefaultClient.Do(request); err == nil {
				_, _ = io.Copy(io.Discard, reply.Body)
				err = reply.Body.Close()
			}
		}
		ended <- err
	}()
	return ended
}

func (r *fixture) awaitHeld(t *testing.T, held bool) {
	require.Eventually(t, func() bool {
		since, _ := r.waiting()
		return since.IsZero() != held
	}, time.Minute, time.Millisecond)
}

func TestBeforeAndAfter(t *testing.T) {
	for after, arrivals := range map[bool]int32{false: 0, true: 1} {
		r := newFixture(t, &fault{inject: killWorker, after: after})
		ended := r.send(t.Context(), destroyCall)
		r.awaitHeld(t, true)
		require.False(t, r.faulted())
		r.claim().proceed <- false
		require.Error(t, <-ended, "no reply may come")
		require.Equal(t, arrivals, r.arrived.Load())
		require.True(t, r.faulted())
		require.NoError(t, <-r.send(t.Context(), destroyCall), "the fault is injected once")
	}
}

func TestOnlyTheTrialsOwnPointIsHeld(t *testing.T) {
	r := newFixture(t, &fault{inject: killWorker})
	for _, form := range []string{"command=listVirtualMachines&id=vm-1", "command=stopVirtualMachine&id=vm-1", "command=destroyVirtualMachine&id=vm-2"} {
		require.NoError(t, <-r.send(t.Context(), form))
	}
	require.Len(t, r.effects, 1)
	require.Equal(t, []string{"cloud:destroyVirtualMachine"}, r.interceptor.unattributed)
}

func TestACallThatWasGivenUpIsNoKillPoint(t *testing.T) {
	r := newFixture(t, &fault{inject: killWorker})
	ctx, giveUp := context.WithCancel(t.Context())
	r.send(ctx, destroyCall)
	r.awaitHeld(t, true)
	giveUp()
	r.awaitHeld(t, false)
	require.Nil(t, r.claim())
	require.False(t, r.faulted())
	require.Zero(t, r.arrived.Load())
}

func TestACutCountsOnlyOnceItRefusesACall(t *testing.T) {
	r := newFixture(t, cutOff(cloudAPI))
	ended := r.send(t.Context(), destroyCall)
	r.awaitHeld(t, true)
	h := r.claim()
	require.False(t, r.faulted())
	r.interceptor.cutOff(cloudAPI)
	h.proceed <- true
	require.Error(t, <-ended)
	require.True(t, r.faulted())
	require.Zero(t, r.arrived.Load())
	r.interceptor.cutOff("")
	require.NoError(t, <-r.send(t.Context(), destroyCall))
}

func TestKinds(t *testing.T) {
	const machine = "/apis/cluster.x-k8s.io/v1beta2/namespaces/a/machines/b"
	written := map[string]string{"decom.dev/record": `{"open":1,"job":2}`}
	for want, c := range map[string]call{
		"etcd:MemberRemove":                    {api: etcdAPI, method: http.MethodPost, path: "/etcdserverpb.Cluster/MemberRemove"},
		"workload:post-pods.eviction":          {api: workloadAPI, method: http.MethodPost, path: "/api/v1/namespaces/a/pods/b/eviction"},
		"workload:patch-nodes:unschedulable":   {api: workloadAPI, method: http.MethodPatch, path: "/api/v1/nodes/b", body: []byte(`{"spec":{"unschedulable":true}}`)},
		"management:patch-machines.status":     {api: managementAPI, method: http.MethodPatch, path: machine + "/status"},
		"management:patch-machines:-pre-drain": {api: managementAPI, method: http.MethodPatch, path: machine, body: []byte(`{"metadata":{"annotations":{"pre-drain.delete/decom":null}}}`)},
		"management:patch-machines:-record.job,record.served": {
			api: managementAPI, method: http.MethodPatch, path: machine, body: []byte(`{"metadata":{"annotations":{"decom.dev/record":"{\"open\":1,\"served\":3}"}}}`),
		},
	} {
		require.True(t, c.isEffect())
		require.Equal(t, want, c.kind(written))
	}
}
