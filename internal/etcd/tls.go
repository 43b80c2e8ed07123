package etcd

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"github.com/decom/decom/internal/workload"
)

// certificateSlack is how long a certificate is valid on either side of now: one attempt, plus clock skew.
const certificateSlack = time.Hour

// SignClientCertificate returns a short-lived client certificate that never leaves memory.
func SignClientCertificate(authority tls.Certificate) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:     pkix.Name{CommonName: "decom.dev"},
		NotBefore:   time.Now().Add(-certificateSlack),
		NotAfter:    time.Now().Add(certificateSlack),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, authority.Leaf, key.Public(), authority.PrivateKey)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// ClientTLS trusts any server of this CA. Member and cluster IDs tell who answered.
func ClientTLS(roots *x509.CertPool, certificate tls.Certificate) *tls.Config {
	return workload.TrustChain(&tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{certificate}}, roots)
}
