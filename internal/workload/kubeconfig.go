package workload

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/decom/decom/internal/teardown"
)

var yamlPlace = regexp.MustCompile(`yaml: line \d+`)

// ParseKubeconfig reads a kubeconfig that somebody else wrote. It refuses one that would run a program or read a file,
// since either would happen with decom's rights. Its errors never quote the input. They have no subject, so that the
// caller can put the kubeconfig's name before them.
func ParseKubeconfig(text []byte) (*rest.Config, error) {
	config, err := clientcmd.Load(text)
	if err != nil {
		// The parser's own message may quote a credential.
		if place := yamlPlace.FindString(err.Error()); place != "" {
			return nil, fmt.Errorf("is not a kubeconfig: its YAML is malformed at %s", strings.TrimPrefix(place, "yaml: "))
		}
		return nil, errors.New("is not a kubeconfig of apiVersion v1 and kind Config, with base64 in its -data fields")
	}
	for name, user := range config.AuthInfos {
		switch {
		case user.Exec != nil || user.AuthProvider != nil:
			return nil, fmt.Errorf("would run a program for user %q (exec or auth-provider), which decom refuses", teardown.Clip(name, 80))
		case user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "":
			return nil, fmt.Errorf("would read a file for user %q, which decom refuses", teardown.Clip(name, 80))
		}
	}
	for name, cluster := range config.Clusters {
		if cluster.CertificateAuthority != "" {
			return nil, fmt.Errorf("would read a file for cluster %q, which decom refuses", teardown.Clip(name, 80))
		}
	}
	server, err := clientcmd.NewNonInteractiveClientConfig(*config, config.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("has no current context with a usable server and user")
	}
	if _, err := rest.TLSConfigFor(server); err != nil {
		return nil, errors.New("holds a certificate or key that cannot be read")
	}
	if address, _, err := rest.DefaultServerUrlFor(server); err != nil || address.User != nil {
		return nil, errors.New("has a server address that is not a plain URL")
	}
	return server, nil
}
