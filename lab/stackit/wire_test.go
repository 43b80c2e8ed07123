package stackit

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// user calls the API in an account's project.
type user struct {
	Account
	t     *testing.T
	cloud *Cloud
	token string
}

func newUser(t *testing.T, c *Cloud, name string) user {
	account, err := c.AddAccount(name)
	require.NoError(t, err)
	token, err := c.NewToken(account)
	require.NoError(t, err)
	return user{account, t, c, token}
}

func (u user) ask(method, path string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(u.t.Context(), method, "/v2/projects/"+u.Project+"/regions/"+Region+path, nil)
	request.Header.Set("Authorization", "Bearer "+u.token)
	reply := httptest.NewRecorder()
	u.cloud.ServeHTTP(reply, request)
	return reply
}

func TestOnlyTheAccountsOwnSignatureBuysAToken(t *testing.T) {
	c := New(Settings{})
	team, stranger := newUser(t, c, "team"), newUser(t, c, "stranger")
	var file struct {
		Credentials struct{ Kid, Iss, Aud string }
	}
	require.NoError(t, json.Unmarshal([]byte(team.Key), &file))
	for signer, status := range map[string]int{team.PrivateKey: http.StatusOK, stranger.PrivateKey: http.StatusUnauthorized} {
		key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(signer))
		require.NoError(t, err)
		claims := jwt.MapClaims{"iss": file.Credentials.Iss, "aud": file.Credentials.Aud, "exp": time.Now().Add(time.Hour).Unix()}
		unsigned := jwt.NewWithClaims(jwt.SigningMethodRS512, claims)
		unsigned.Header["kid"] = file.Credentials.Kid
		assertion, err := unsigned.SignedString(key)
		require.NoError(t, err)
		form := url.Values{"grant_type": {bearerGrant}, "assertion": {assertion}}
		request, reply := httptest.NewRequestWithContext(t.Context(), http.MethodPost, TokenPath, strings.NewReader(form.Encode())), httptest.NewRecorder()
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		c.ServeHTTP(reply, request)
		assert.Equal(t, status, reply.Code)
		assert.Equal(t, status == http.StatusOK, strings.Contains(reply.Body.String(), `"access_token":"`+TokenPrefix))
	}

	team.token = stranger.token
	assert.Equal(t, http.StatusForbidden, team.ask(http.MethodGet, "/servers").Code)
	team.token = "made-up"
	assert.Equal(t, http.StatusUnauthorized, team.ask(http.MethodGet, "/servers").Code)
}

func TestAPortIsInUseUntilItsServerIsGoneAndThenOutlivesIt(t *testing.T) {
	c := New(Settings{})
	defer c.Close()
	team := newUser(t, c, "team")
	place := Resource{Project: team.Project}
	network, server := c.AddNetwork(Network{place}).ID, c.AddServer(Server{Resource: place}).ID
	port := c.AddNIC(NIC{Resource: place, Network: network, Device: server}).ID
	implicit := c.AddNIC(NIC{Resource: place, Network: network, Device: server, GoesWithServer: true}).ID
	volume := c.AddVolume(Volume{Resource: place, Server: server, Boot: true}).ID
	portPath := "/networks/" + network + "/nics/" + port

	release := c.HoldDeletion(server)
	require.Equal(t, http.StatusNoContent, team.ask(http.MethodDelete, "/servers/"+server).Code)
	assert.Contains(t, team.ask(http.MethodGet, "/servers/"+server).Body.String(), `"status":"DELETING"`)
	assert.Equal(t, http.StatusConflict, team.ask(http.MethodDelete, portPath).Code)

	release()
	require.Eventually(t, func() bool { return team.ask(http.MethodGet, "/servers/"+server).Code == http.StatusNotFound }, time.Minute, time.Millisecond)
	assert.False(t, c.NIC(implicit).Exists())
	assert.True(t, c.Volume(volume).Exists())
	assert.Equal(t, http.StatusNoContent, team.ask(http.MethodDelete, portPath).Code)
	assert.Equal(t, http.StatusNotFound, team.ask(http.MethodDelete, portPath).Code)
}

func TestTheLogShowsCallsWithAnEmptyID(t *testing.T) {
	c := New(Settings{})
	team := newUser(t, c, "team")
	for path, malformed := range map[string]bool{"/nics": false, "/networks//nics": true, "/servers/": true, "/servers/worker-1": true, "/backups": true} {
		team.ask(http.MethodGet, path)
		calls := c.WireCalls()
		assert.Equal(t, malformed, calls[len(calls)-1].Malformed, path)
	}
}
