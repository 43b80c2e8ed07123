package bench

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
)

// workloadUser is the name in the workload cluster's kubeconfig.
const workloadUser = "audited-admin"

// apiCall is an event of an audit log.
type apiCall struct {
	Verb  string `json:"verb"`
	Agent string `json:"userAgent"`
	User  struct {
		Name string `json:"username"`
	} `json:"user"`
	Object struct {
		Resource string `json:"resource"`
	} `json:"objectRef"`
	Received time.Time `json:"requestReceivedTimestamp"`
}

// writes is false for an access review, which is sent as a create and stores nothing.
func (c apiCall) writes() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, c.Verb) && c.Object.Resource != "selfsubjectaccessreviews"
}

// readAudit visits decom's calls in every audit log that has been written to since a time. A watch is logged when it ends.
func readAudit(dir string, since time.Time, visit func(apiCall)) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.audit*.jsonl"))
	for _, path := range paths {
		// A file's time is coarser than the clock.
		if info, statErr := os.Stat(path); statErr != nil || info.ModTime().After(since.Add(-time.Second)) {
			err = errors.Join(err, readAuditFile(path, visit))
		}
	}
	return err
}

func readAuditFile(path string, visit func(apiCall)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			// The server may be in the middle of the last line.
			return nil
		}
		var call apiCall
		if err = errors.Join(err, json.Unmarshal(line, &call)); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		// Cluster API shares the workload cluster's kubeconfig. Of the service accounts, only decom's are in use.
		if call.User.Name != workloadUser || strings.HasPrefix(call.Agent, "decom") {
			visit(call)
		}
	}
}

// auditWorkloadCalls gives the cluster's kubeconfig a certificate that is also in the group which the lab audits.
func auditWorkloadCalls(ctx context.Context, l *lab.Lab, cluster *lab.Cluster) error {
	authority, authorityErr := tls.X509KeyPair(cluster.Trust.CA.CertPEM, cluster.Trust.CA.KeyPEM)
	admin, adminErr := tls.X509KeyPair(cluster.Trust.Admin.CertPEM, cluster.Trust.Admin.KeyPEM)
	kubeconfig, loadErr := clientcmd.LoadFromFile(cluster.Endpoint.Kubeconfig)
	if err := errors.Join(authorityErr, adminErr, loadErr); err != nil {
		return err
	}
	template := *admin.Leaf
	template.RawSubject = nil
	template.Subject = pkix.Name{CommonName: workloadUser, Organization: []string{"system:masters", "system:serviceaccounts"}}
	certificate, err := x509.CreateCertificate(rand.Reader, &template, authority.Leaf, admin.Leaf.PublicKey, authority.PrivateKey)
	if err != nil {
		return err
	}
	kubeconfig.AuthInfos[cluster.Name].ClientCertificateData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
	text, err := clientcmd.Write(*kubeconfig)
	if err != nil {
		return err
	}
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		var secret corev1.Secret
		if err := l.Management.Client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Name + "-kubeconfig"}, &secret); err != nil {
			return err
		}
		secret.Data["value"] = text
		return l.Management.Client.Update(ctx, &secret)
	})
}
