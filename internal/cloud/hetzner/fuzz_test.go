package hetzner

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/cloud/cloudtest"
	"github.com/decom/decom/internal/teardown"
)

func FuzzProviderID(f *testing.F) {
	for _, prefix := range []string{"hcloud://", "hcloud://bm-", "hrobot://", ""} {
		for _, digits := range []string{"", "123", "0123", "+123", "-1", "0", "123\n", "1_0", "9223372036854775808"} {
			f.Add(prefix + digits)
		}
	}
	f.Fuzz(func(t *testing.T, providerID string) {
		server, metal := parseProviderID(cloudKind, providerID), parseProviderID(metalKind, providerID)
		require.False(t, server != 0 && metal != 0, "it names a server of each kind")
		require.True(t, server >= 0 && metal >= 0)
		if server != 0 {
			require.Equal(t, "hcloud://"+instanceID(cloudKind, server), providerID)
		}
		if metal != 0 {
			require.Contains(t, []string{"hcloud://" + instanceID(metalKind, metal), "hrobot://" + decimal(metal)}, providerID)
		}
		agreed, err := Provider{kind: cloudKind}.agreedNumber(teardown.Machine{ProviderID: providerID}, infraMachine{})
		cloudtest.RequireWorded(t, err)
		require.Equal(t, providerID != "" && agreed == 0, err != nil, "a malformed ID must not pass for none")
	})
}

const someSecret = "zQ7-the-secret"

// canned gives every request the reply, in which SECRET stands for the credential.
func canned(status int, reply string) *http.Client {
	return httpClient(boundedtest.Canned(func(*http.Request) (int, string, string) {
		return status, "application/json", strings.ReplaceAll(reply, "SECRET", someSecret)
	}))
}

func FuzzRobotReplies(f *testing.F) {
	for _, reply := range []string{
		``, `null`, `{}`, `<html>SECRET</html>`, `{"server":{"server_number":123,"server_ip":"192.0.2.10"}}`, `{"server":{"server_number":124}}`,
		`{"reset":{"server_number":123,"type":["sw","hw"]}}`, `{"reset":{"server_number":123,"type":"hw"}} and more`,
		`{"error":{"code":"RESET_NOT_AVAILABLE"},"reset":{"type":"hw"}}`, `{"error":{"code":"RATE_LIMIT_EXCEEDED"}}`, `{"error":{"code":"SECRET"}}`,
	} {
		for _, status := range []uint16{200, 401, 404, 503} {
			f.Add(status, reply)
		}
	}
	f.Fuzz(func(t *testing.T, code uint16, reply string) {
		status := boundedtest.Status(code)
		fresh := func() *robot {
			return &robot{client: canned(status, reply), endpoint: "http://127.0.0.1", number: number, password: someSecret,
				login: newLogins().find("", "", teardown.ObjectRef{}, "")}
		}
		type about struct {
			Number int64 `json:"server_number"`
		}
		var truth struct{ Server, Reset about }
		answered := json.Unmarshal([]byte(reply), &truth) == nil && status == http.StatusOK

		_, err := fresh().mainAddress(t.Context())
		cloudtest.RequireWorded(t, err, someSecret)
		require.True(t, err != nil || answered && truth.Server.Number == number, "it took an address")

		offered, err := fresh().resetTypes(t.Context())
		cloudtest.RequireWorded(t, err, someSecret)
		require.True(t, !slices.Contains(offered, hardwareReset) || answered && truth.Reset.Number == number, "it took an offer")
		require.True(t, err != nil || status != http.StatusUnauthorized && status < 500, "no offer has the Machine replaced")

		r := fresh()
		err = r.reset(t.Context(), nil)
		cloudtest.RequireWorded(t, err, someSecret)
		require.True(t, err != nil || answered && truth.Reset.Number == number, "it counts a reset as done")
		require.Equal(t, status == http.StatusUnauthorized, r.login.isRefused())
		require.False(t, robotTurnedAway(err) && status/100 != 4, "it would reset again, though the first may have happened")
	})
}

func FuzzAServerIsGoneOnlyOnHetznersWord(f *testing.F) {
	const labelled = `"id":123,"labels":{"caph-cluster-":"owned","machine.caph-name":""}`
	for _, reply := range []string{
		``, `null`, `{}`, `{"server":null}`, `{"server":{` + labelled + `,"status":"running"}}`, `{"server":{"id":123,"name":"SECRET"}}`,
		`{"error":{"code":"not_found","message":"SECRET"}}`, `{"error":{"code":"invalid_input","message":"SECRET","details":{"fields":[{}]}}}`,
		`{"load_balancer":{"id":7,"targets":[{"type":"server"},{"type":"ip","ip":{"ip":"x"}},{"label_selector":{},"targets":[{}]}],"services":[{}]}}`,
	} {
		for _, status := range []uint16{200, 404, 503} {
			f.Add(status, reply)
		}
	}
	f.Fuzz(func(t *testing.T, code uint16, reply string) {
		status := boundedtest.Status(code)
		s := &serverSession{session: &session{shared: &shared{}, detail: detail{Number: number, Balancer: 7}, token: someSecret,
			api: hcloud.NewClient(hcloud.WithEndpoint("http://127.0.0.1"), hcloud.WithHTTPClient(canned(status, reply)), hcloud.WithRetryOpts(hcloud.RetryOpts{}))}}
		s.instance.Observed.Owner = s.owner()
		power, _, err := s.Inspect(t.Context())
		cloudtest.RequireWorded(t, err, someSecret)
		balancer, err := s.findBalancer(t.Context())
		cloudtest.RequireWorded(t, err, someSecret)
		if balancer != nil {
			for _, member := range s.members(balancer.Targets, "") {
				require.NotZero(t, member.target)
			}
		}
		if power.Removed() || balancer == nil && err == nil {
			var truth struct{ Error struct{ Code string } }
			require.NoError(t, json.Unmarshal([]byte(reply), &truth))
			require.Equal(t, "not_found", truth.Error.Code)
			require.GreaterOrEqual(t, status, http.StatusBadRequest)
		}
	})
}
