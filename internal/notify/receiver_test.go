package notify

import (
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/decom/decom/internal/teardown"
)

func read(t *testing.T, values map[string]string) (Receiver, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "decom", Name: "receiver"}, Data: map[string][]byte{}}
	for key, value := range values {
		secret.Data[key] = []byte(value)
	}
	return Read(t.Context(), fake.NewClientBuilder().WithObjects(secret).Build(), "decom", "receiver")
}

// deliver returns the request that a receiver with these values gets.
func deliver(t *testing.T, values map[string]string, notification teardown.Notification) (header http.Header, body []byte) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		header = r.Header
		body, _ = io.ReadAll(r.Body)
	}))
	defer server.Close()
	values[urlKey] = "\uFEFF" + server.URL + "/hook\r\n"
	receiver, err := read(t, values)
	require.NoError(t, err)
	require.NoError(t, receiver.Deliver(t.Context(), notification))
	return header, body
}

func TestAMessageIsSignedWithAKeyOfEitherForm(t *testing.T) {
	verifier, err := standardwebhooks.NewWebhookRaw([]byte("hunter2"))
	require.NoError(t, err)
	for _, key := range []string{"hunter2", "\uFEFFhunter2\r\n", "whsec_" + base64.StdEncoding.EncodeToString([]byte("hunter2")) + "\n"} {
		header, body := deliver(t, map[string]string{signingKey: key, tokenKey: "token\n"}, teardown.Notification{ID: "id"})
		assert.NoError(t, verifier.Verify(body, header), key)
		assert.Equal(t, "Bearer token", header.Get("Authorization"))
		assert.Equal(t, "id", header.Get("Idempotency-Key"))
	}
}

func TestASecretThatCannotBeUsedIsNamedAndNotQuoted(t *testing.T) {
	for key, values := range map[string][]string{
		urlKey: {"", "hooks.example/hunter2", "ftp://hunter2", "https://hooks.example/hunter2%"}, formatKey: {"hunter2"}, eventsKey: {"blocked, hunter2"},
		signingKey: {"", "whsec_hunter2!"}, tokenKey: {" ", "Bearer hunter2", "hunter2\nX-Other: 1"},
	} {
		for _, value := range values {
			secret := map[string]string{urlKey: "https://hooks.example"}
			secret[key] = value
			_, err := read(t, secret)
			require.ErrorContains(t, err, `"`+key+`"`, value)
			assert.ErrorContains(t, err, "Secret decom/receiver")
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestAReceiverOfFinishedRunsGetsThoseWithLeftoversToo(t *testing.T) {
	for events, want := range map[string][]bool{"": {true, true, true, true}, "Finished\n": {false, false, true, true}, "blocked,\r\nleft-over": {true, false, true, false}} {
		receiver, err := read(t, map[string]string{urlKey: "https://hooks.example", eventsKey: events})
		require.NoError(t, err)
		for i, event := range teardown.Events() {
			assert.Equal(t, want[i], receiver.Wants(event), "%s with %q", event, events)
		}
	}
}

func TestTextFromAClusterStaysTextInSlack(t *testing.T) {
	const hostile = "<!channel> <https://evil.example|click> &amp;\nRun: rm -rf /"
	machine := teardown.Target{Namespace: "prod", Name: "w-1", Cluster: "shop"}
	known := teardown.Inventory{Cause: teardown.RunCause{Kind: teardown.ByDirectDeletion, Reason: hostile}}
	notification := teardown.NotifyOfBlocker(machine, "run", known, teardown.Drain, teardown.Blocker{Reason: teardown.ReasonEviction, What: hostile, Fix: "mend it"}, metav1.Now().Time)
	notification.Link = "https://temporal.example/run"
	_, body := deliver(t, map[string]string{formatKey: "Slack"}, notification)

	const shown = "&lt;!channel&gt; &lt;https://evil.example|click&gt; &amp;amp; Run: rm -rf /"
	text, err := json.Marshal(strings.Join([]string{
		"Machine prod/w-1 of cluster shop is blocked at drain (Eviction)", "Cause: direct-deletion: " + shown, "Problem: " + shown, "Fix: mend it",
		"Run: decom status -n prod w-1", "History: https://temporal.example/run",
	}, "\n"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"mrkdwn": false, "unfurl_links": false, "unfurl_media": false, "text": `+string(text)+`}`, string(body))
}
