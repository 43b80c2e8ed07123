package cloudstack

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type fixture struct {
	*Cloud
	t           *testing.T
	url         string
	user, admin Account
	vm          VM
	rule        Rule
}

func newFixture(t *testing.T, settings Settings) *fixture {
	cloud := New(settings)
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	t.Cleanup(cloud.Close)
	owner := Owner{Account: "user"}
	f := &fixture{
		Cloud: cloud, t: t, url: server.URL,
		user:  cloud.AddAccount(Account{Name: "user"}),
		admin: cloud.AddAccount(Account{Name: "admin", Admin: true}),
		vm:    cloud.AddVM(VMSpec{Name: "node-1", Owner: owner, DiskOfferingID: "small"}),
	}
	f.rule = cloud.AddRule(Rule{Owner: owner, Members: []string{f.vm.ID}})
	return f
}

type answer struct {
	Error
	sessionReply
	status    int
	key, body string
	Count     int   `json:"count"`
	JobStatus int   `json:"jobstatus"`
	JobResult Error `json:"jobresult"`
	Offerings []struct {
		Volatile bool `json:"isvolatile"`
	} `json:"serviceoffering"`
}

func signedForm(caller Account, command string, pairs ...string) url.Values {
	form := url.Values{
		"command": {command}, "apiKey": {caller.Key}, "response": {"json"}, "signatureversion": {"3"},
		"expires": {time.Now().Add(time.Minute).UTC().Format(time.RFC3339)},
	}
	for i := 0; i < len(pairs); i += 2 {
		form.Set(pairs[i], pairs[i+1])
	}
	form.Set("signature", signature(form, caller.Secret))
	return form
}

func (f *fixture) post(form url.Values) (answer, error) {
	req, err := http.NewRequestWithContext(f.t.Context(), http.MethodPost, f.url, strings.NewReader(form.Encode()))
	require.NoError(f.t, err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	got := answer{status: resp.StatusCode}
	var envelope map[string]json.RawMessage
	if err := json.NewDecoder(resp.Body).Decode(&envelope); err != nil {
		return got, err
	}
	require.Len(f.t, envelope, 1)
	for key, value := range envelope {
		got.key, got.body = key, string(value)
	}
	err = json.Unmarshal([]byte(got.body), &got)
	return got, err
}

func (f *fixture) call(caller Account, command string, pairs ...string) answer {
	f.t.Helper()
	got, err := f.post(signedForm(caller, command, pairs...))
	require.NoError(f.t, err)
	return got
}

// job runs a command as the user and returns the job's failure, which is zero on success.
func (f *fixture) job(command string, pairs ...string) Error {
	f.t.Helper()
	accepted := f.call(f.user, command, pairs...)
	require.Equal(f.t, http.StatusOK, accepted.status, accepted.body)
	return f.finish(accepted.JobID)
}

func (f *fixture) finish(jobID string) Error {
	_ = f.Session(f.user, "").await(f.t.Context(), jobID) // The outcome is read from the wire below.
	polled := f.call(f.user, "queryAsyncJobResult", "jobid", jobID)
	require.NotZero(f.t, polled.JobStatus)
	require.Equal(f.t, polled.JobStatus == 2, polled.JobResult.Code != 0)
	return polled.JobResult
}
