package stackit

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/stackitcloud/stackit-sdk-go/core/config"
	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"
	"github.com/stretchr/testify/require"

	"github.com/decom/decom/internal/bounded/boundedtest"
	"github.com/decom/decom/internal/cloud/cloudtest"
)

const (
	someProject = "0a1b2c3d-0000-4000-8000-00000000000a"
	someServer  = "0a1b2c3d-0000-4000-8000-00000000000b"
)

func FuzzProviderID(f *testing.F) {
	for _, prefix := range []string{"stackit://" + someProject + "/", "stackit:///", "openstack:///RegionOne/", "openstack:////", "openstack://", ""} {
		for _, server := range []string{"", someServer, strings.ToUpper(someServer), someServer + "/", "{" + someServer + "}", "../" + someServer} {
			f.Add(prefix + server)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, ok := parseProviderID(text)
		if !ok || text == "" {
			require.Zero(t, id)
			return
		}
		require.Len(t, id.server, len(someServer))
		require.Empty(t, strings.Trim(id.project+id.server, "0123456789abcdef-"), "both become part of a path")
		require.True(t, strings.HasSuffix(strings.ToLower(text), "/"+id.server))
		canonical := "openstack:///region/" + id.server
		if id.form == stackitForm {
			canonical = "stackit://" + id.project + "/" + id.server
			require.Equal(t, canonical, strings.ToLower(text))
		}
		again, _ := parseProviderID(canonical)
		require.Equal(t, id, again)
	})
}

func FuzzAServerIsGoneOnlyOnSTACKITsWord(f *testing.F) {
	const (
		token    = "zQ7-the-token"
		notFound = `{"code":404,"msg":"TOKEN"}`
		server   = `{"id":"` + someServer + `","name":"a","machineType":"c1","status":"ACTIVE"}`
	)
	for _, list := range []string{``, `null`, `{}`, `{"items":[]}`, `{"items":null}`, `{"items":[null]}`, `{"items":[{"name":"a","machineType":"c1"}]}`, `{"items":[` + server + `]}`} {
		f.Add(uint16(404), notFound, list)
	}
	for _, reply := range []string{``, `null`, `{}`, `<html>`, notFound, `{"code":403,"msg":"TOKEN"}`, server, strings.Replace(server, "ACTIVE", "DELETED", 1)} {
		for _, status := range []uint16{200, 403, 404} {
			f.Add(status, reply, `{"items":[]}`)
		}
	}
	f.Fuzz(func(t *testing.T, number uint16, reply, list string) {
		status := boundedtest.Status(number)
		transport := boundedtest.Canned(func(r *http.Request) (int, string, string) {
			if strings.HasSuffix(r.URL.Path, "/servers") {
				return http.StatusOK, "application/json", list
			}
			return status, "application/json", strings.ReplaceAll(reply, "TOKEN", token)
		})
		api, err := iaas.NewAPIClient(config.WithEndpoint("http://127.0.0.1"), config.WithHTTPClient(httpClient(transport)), config.WithToken(token))
		require.NoError(t, err)
		s := &session{api: api.DefaultAPI, token: token, project: someProject, id: someServer, detail: detail{Region: "eu01", IDForm: stackitForm}}
		power, _, err := s.Inspect(t.Context())
		if cloudtest.RequireWorded(t, err, token); !power.Removed() {
			return
		}
		type listed struct{ ID, Status string }
		if status < http.StatusMultipleChoices {
			var got listed
			require.NoError(t, json.Unmarshal([]byte(reply), &got))
			require.Equal(t, listed{someServer, "DELETED"}, got)
			return
		}
		var refusal struct{ Code int }
		var all struct{ Items []listed }
		require.NoError(t, json.Unmarshal([]byte(reply), &refusal))
		require.Equal(t, []int{404, 404}, []int{status, refusal.Code})
		require.NoError(t, json.Unmarshal([]byte(list), &all))
		require.NotNil(t, all.Items)
		for _, item := range all.Items {
			require.True(t, item.ID != "" && (item.ID != someServer || item.Status == "DELETED"), "it lists %+v", item)
		}
	})
}
