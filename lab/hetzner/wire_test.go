package hetzner

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func askRobot(t *testing.T, c *Cloud, account Account, method, path, form string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(form)), httptest.NewRecorder()
	request.SetBasicAuth(account.RobotUser, account.RobotPassword)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	c.Robot().ServeHTTP(reply, request)
	return reply
}

func get(t *testing.T, c *Cloud, account Account, path string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+account.Token)
	c.ServeHTTP(reply, request)
	return reply
}

func TestRobotRecordsAllButItsThreeCallsAsViolations(t *testing.T) {
	c := New(Settings{})
	team := c.AddAccount("team")
	c.AddMetal(Metal{Number: 7, Account: "team"})
	assert.Equal(t, http.StatusOK, askRobot(t, c, team, http.MethodGet, "/server/7", "").Code)
	assert.Contains(t, askRobot(t, c, team, http.MethodGet, "/reset/7", "").Body.String(), `"type":["sw","hw","man"]`)
	assert.Contains(t, askRobot(t, c, team, http.MethodPost, "/reset/7", "type=hw").Body.String(), `"type":"hw"`)
	assert.Empty(t, c.Violations())
	askRobot(t, c, team, http.MethodPost, "/server/7/cancellation", "")
	askRobot(t, c, team, http.MethodPost, "/server/7", "server_name=x")
	askRobot(t, c, team, http.MethodPost, "/reset/7", "type=man")
	assert.Len(t, c.Violations(), 3)
}

func TestThreeFailedLoginsLockEverybodyOut(t *testing.T) {
	c := New(Settings{})
	team := c.AddAccount("team")
	c.AddMetal(Metal{Number: 7, Account: "team"})
	for range 3 {
		assert.False(t, c.RobotBlocked())
		assert.Equal(t, http.StatusUnauthorized, askRobot(t, c, Account{RobotUser: team.RobotUser}, http.MethodGet, "/server/7", "").Code)
	}
	assert.True(t, c.RobotBlocked())
	assert.Equal(t, http.StatusForbidden, askRobot(t, c, team, http.MethodGet, "/server/7", "").Code)
}

func TestListsArePagedScopedAndLimitedByProject(t *testing.T) {
	c := New(Settings{PageSize: 1, RequestsPerHour: 2})
	team, stranger := c.AddAccount("team"), c.AddAccount("stranger")
	c.AddServer(Server{Account: "team", Name: "first"})
	c.AddServer(Server{Account: "team", Name: "second"})
	assert.Regexp(t, `"next_page":2.*"first"`, get(t, c, team, "/v1/servers").Body.String())
	assert.Regexp(t, `"next_page":null.*"second"`, get(t, c, team, "/v1/servers?page=2").Body.String())
	assert.Equal(t, http.StatusTooManyRequests, get(t, c, team, "/v1/servers").Code)
	assert.Contains(t, get(t, c, stranger, "/v1/servers").Body.String(), `"servers":[]`)
}

func TestObserversFollowWhatTheProviderDoes(t *testing.T) {
	c := New(Settings{})
	var heard []EventKind
	c.Observe(func(e Event) { heard = append(heard, e.Kind) })
	provider, balancer := c.Session("team"), c.AddBalancer(Balancer{Account: "team"}).ID
	metal := c.AddMetal(Metal{Account: "team", IPv4: "192.0.2.1", IPv6: "2001:db8::1"})
	require.NoError(t, provider.AddTarget(balancer, Target{IP: metal.IPv4}))
	require.NoError(t, provider.AddTarget(balancer, Target{IP: metal.IPv6}))
	require.NoError(t, provider.RemoveTarget(balancer, Target{IP: metal.IPv4}))
	assert.Equal(t, []EventKind{VMAttached}, heard, "one address still gets connections")

	heard = nil
	server := c.AddServer(Server{Account: "team", Protected: true}).ID
	require.NoError(t, provider.AddTarget(balancer, Target{Server: server}))
	require.ErrorContains(t, provider.DeleteServer(server), "protected")
	c.EditServer(server, func(s *Server) { s.Protected = false })
	require.NoError(t, provider.Shutdown(server))
	require.NoError(t, provider.DeleteServer(server))
	assert.Equal(t, []EventKind{VMStarted, VMAttached, VMStopped, VMDestroyed, VMDetached}, heard)
	_, found := provider.Server(server)
	assert.False(t, found)
}
