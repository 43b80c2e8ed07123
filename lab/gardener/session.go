package gardener

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	"github.com/stackitcloud/stackit-sdk-go/core/config"
	"github.com/stackitcloud/stackit-sdk-go/core/oapierror"
	iaas "github.com/stackitcloud/stackit-sdk-go/services/iaas/v2api"
	corev1 "k8s.io/api/core/v1"

	"github.com/decom/decom/lab/stackit"
)

// The keys of a class's Secrets.
const (
	projectKey  = "project-id"
	accountKey  = "serviceaccount.json"
	userDataKey = "userData"
)

const idScheme = "stackit://"

func providerID(project, server string) string { return idScheme + project + "/" + server }

// classSpec is a MachineClass's providerSpec.
type classSpec struct {
	Region      string           `json:"region"`
	MachineType string           `json:"machineType"`
	Networking  *classNetworking `json:"networking,omitempty"`
}

type classNetworking struct {
	NetworkID string   `json:"networkId,omitempty"`
	NICIDs    []string `json:"nicIds,omitempty"`
}

// session is the driver's access to the cloud for one request.
type session struct {
	api     iaas.DefaultAPI
	project string
	class   classSpec
}

func (d stackitDriver) connect(class *v1alpha1.MachineClass, secret *corev1.Secret) (*session, error) {
	s := &session{project: string(secret.Data[projectKey])}
	var key struct{ Credentials struct{ PrivateKey string } }
	err := errors.Join(json.Unmarshal(class.ProviderSpec.Raw, &s.class), json.Unmarshal(secret.Data[accountKey], &key))
	// Given no private key, the SDK would look for one in the user's home directory.
	if err != nil || key.Credentials.PrivateKey == "" {
		return nil, status.Error(codes.InvalidArgument, "the class lacks a providerSpec or a service account key")
	}
	client, err := iaas.NewAPIClient(
		config.WithEndpoint(d.url), config.WithTokenEndpoint(d.url+stackit.TokenPath), config.WithUserAgent(stackit.ProviderAgent),
		config.WithServiceAccountKey(string(secret.Data[accountKey])), config.WithPrivateKey(key.Credentials.PrivateKey),
		config.WithHTTPClient(&http.Client{Transport: d.transport}),
	)
	if err != nil {
		return nil, failure(err)
	}
	s.api = client.DefaultAPI
	return s, nil
}

// locate returns the ID of a Machine's server, or "" if it has no provider ID and no server has its label.
// The project in a provider ID replaces the Secret's.
func (s *session) locate(ctx context.Context, machine *v1alpha1.Machine) (string, error) {
	if machine.Spec.ProviderID == "" {
		return s.findByLabel(ctx, machine.Name)
	}
	path, known := strings.CutPrefix(machine.Spec.ProviderID, idScheme)
	project, id, _ := strings.Cut(path, "/")
	if !known || project == "" || id == "" {
		return "", status.Error(codes.InvalidArgument, "the provider ID is not of the form "+providerID("PROJECT", "SERVER"))
	}
	s.project = project
	return id, nil
}

func (s *session) findByLabel(ctx context.Context, machine string) (string, error) {
	servers, err := s.list(ctx, machineLabel, machine)
	switch {
	case len(servers) == 0:
		return "", err
	case len(servers) > 1:
		return "", status.Error(codes.Internal, fmt.Sprintf("%d servers have the label of machine %s", len(servers), machine))
	}
	return servers[0].GetId(), nil
}

func (s *session) list(ctx context.Context, label, value string) ([]iaas.Server, error) {
	servers, err := s.api.ListServers(ctx, s.project, s.class.Region).LabelSelector(label + "=" + value).Execute()
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return servers.Items, nil
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*oapierror.GenericOpenAPIError](err)
	return ok && refusal.StatusCode == http.StatusNotFound
}

// failure gives an error the code by which MCM decides what to do next.
func failure(err error) error {
	if isNotFound(err) {
		return status.Error(codes.NotFound, err.Error())
	}
	return status.Error(codes.Internal, err.Error())
}
