// Package pki issues the lab's certificates. Keys are ECDSA, which takes microseconds to generate.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"
)

// Pair is a certificate with its private key, in memory and on disk.
type Pair struct {
	CertPEM, KeyPEM   []byte
	CertFile, KeyFile string
	cert              *x509.Certificate
	key               *ecdsa.PrivateKey
}

// Authority is a certificate authority.
type Authority struct {
	Pair
	dir   string
	onKey func(keyPEM []byte)
}

// NewAuthority creates an authority that keeps its files in dir, and shows each private key to onKey.
func NewAuthority(dir string, onKey func(keyPEM []byte)) (*Authority, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	a := &Authority{dir: dir, onKey: onKey}
	var err error
	a.Pair, err = a.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: filepath.Base(dir)}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	})
	return a, err
}

// Issue returns an administrator's certificate that also serves the given addresses.
func (a *Authority) Issue(name string, addresses ...netip.Addr) (Pair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: []string{"system:masters"}},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		DNSNames:    []string{"localhost"},
		// Loopback connections come from 127.0.0.1, and etcd checks a peer's source address.
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, address.AsSlice())
	}
	return a.sign(template)
}

// TLS returns a mutual-TLS configuration, for either end, that presents pair and trusts only a.
func (a *Authority) TLS(pair Pair) *tls.Config {
	pool := x509.NewCertPool()
	pool.AddCert(a.cert)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{pair.cert.Raw}, PrivateKey: pair.key}},
		RootCAs:      pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS12,
	}
}

func (a *Authority) sign(template *x509.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	parent, signer := a.cert, a.key
	if template.IsCA {
		parent, signer = template, key
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return Pair{}, err
	}
	cert, certErr := x509.ParseCertificate(certDER)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return Pair{}, err
	}
	base := filepath.Join(a.dir, template.Subject.CommonName)
	pair := Pair{
		CertPEM:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:   pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}),
		CertFile: base + ".crt", KeyFile: base + ".key", cert: cert, key: key,
	}
	a.onKey(pair.KeyPEM)
	certErr = os.WriteFile(pair.CertFile, pair.CertPEM, 0o600)
	keyErr = os.WriteFile(pair.KeyFile, pair.KeyPEM, 0o600)
	return pair, errors.Join(certErr, keyErr)
}
