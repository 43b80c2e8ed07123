package etcd

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// issue makes a certificate for a name that no tunnel has. With no parent it is a root.
func issue(t *testing.T, parent *tls.Certificate, isCA bool, life time.Duration) tls.Certificate {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, DNSNames: []string{"member.invalid"}, IsCA: isCA, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-2 * time.Hour), NotAfter: time.Now().Add(life),
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, public, parent.PrivateKey)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	return tls.Certificate{Certificate: append([][]byte{der}, parent.Certificate...), PrivateKey: private, Leaf: leaf}
}

func TestBothSidesMustChainToEtcdsAuthority(t *testing.T) {
	authority, stranger := issue(t, nil, true, time.Hour), issue(t, nil, true, time.Hour)
	intermediate := issue(t, &authority, true, time.Hour)
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	for name, c := range map[string]struct {
		server, signer tls.Certificate
		accepted       bool
	}{
		"a member, whatever its name": {issue(t, &authority, false, time.Hour), authority, true},
		"through an intermediate":     {issue(t, &intermediate, false, time.Hour), authority, true},
		"another cluster's member":    {issue(t, &stranger, false, time.Hour), authority, false},
		"an expired member":           {issue(t, &authority, false, -time.Hour), authority, false},
		"another cluster's client":    {issue(t, &authority, false, time.Hour), stranger, false},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName)
			}))
			server.TLS = &tls.Config{Certificates: []tls.Certificate{c.server}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: roots}
			server.StartTLS()
			defer server.Close()
			certificate, err := SignClientCertificate(c.signer)
			require.NoError(t, err)
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
			require.NoError(t, err)

			response, err := (&http.Transport{TLSClientConfig: ClientTLS(roots, certificate)}).RoundTrip(request)
			require.Equal(t, c.accepted, err == nil, "%v", err)
			if err == nil {
				defer response.Body.Close()
				name, err := io.ReadAll(response.Body)
				require.NoError(t, err)
				assert.Equal(t, "decom.dev", string(name))
			}
		})
	}
}
