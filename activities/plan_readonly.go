package activities

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/machines"
	"github.com/decom/decom/internal/teardown"
)

var errReadOnly = errors.New("a plan may change nothing")

// readOnly returns steps whose adapters refuse every change. Those that only write are left out.
func (a *Activities) readOnly() *Activities {
	steps := &Activities{
		Machines: readOnlyMachines{a.Machines}, Management: readOnlyClient{a.Management}, Namespace: a.Namespace,
		DetachSettle: a.DetachSettle, ProviderGrace: a.ProviderGrace, ConcurrentReboots: a.ConcurrentReboots, Logger: a.Logger, Dial: a.Dial,
	}
	for _, provider := range a.Clouds {
		steps.Clouds = append(steps.Clouds, readOnlyProvider(provider))
	}
	return steps
}

type readOnlyMachines struct{ machines.API }

func (readOnlyMachines) Edit(context.Context, *teardown.Machine, machines.Edit) error {
	return errReadOnly
}
func (readOnlyMachines) Pause(context.Context, teardown.ObjectRef) error   { return errReadOnly }
func (readOnlyMachines) Unpause(context.Context, teardown.ObjectRef) error { return errReadOnly }

func (r readOnlyMachines) Workload(ctx context.Context, target teardown.Target) (*rest.Config, error) {
	config, err := r.API.Workload(ctx, target)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return readOnlyTransport{next} })
	return config, nil
}

type readOnlyTransport struct{ next http.RoundTripper }

// RoundTrip lets two kinds of POST through, which store nothing: a tunnel, and a question about rights.
func (t readOnlyTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	path := request.URL.Path
	asks := strings.HasSuffix(path, "/portforward") || strings.HasSuffix(path, "/selfsubjectaccessreviews")
	if request.Method == http.MethodGet || request.Method == http.MethodPost && asks {
		return t.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, errReadOnly
}

type readOnlyClient struct{ client.Client }

func (readOnlyClient) Create(context.Context, client.Object, ...client.CreateOption) error {
	return errReadOnly
}

func (readOnlyClient) Update(context.Context, client.Object, ...client.UpdateOption) error {
	return errReadOnly
}

func (readOnlyClient) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	return errReadOnly
}

func (readOnlyClient) Apply(context.Context, runtime.ApplyConfiguration, ...client.ApplyOption) error {
	return errReadOnly
}

func (readOnlyClient) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	return errReadOnly
}

func (readOnlyClient) DeleteAllOf(context.Context, client.Object, ...client.DeleteAllOfOption) error {
	return errReadOnly
}

func (r readOnlyClient) Status() client.SubResourceWriter { return r.SubResource("status") }

func (r readOnlyClient) SubResource(name string) client.SubResourceClient {
	return readOnlySubResource{r.Client.SubResource(name)}
}

type readOnlySubResource struct{ client.SubResourceReader }

func (readOnlySubResource) Create(context.Context, client.Object, client.Object, ...client.SubResourceCreateOption) error {
	return errReadOnly
}

func (readOnlySubResource) Update(context.Context, client.Object, ...client.SubResourceUpdateOption) error {
	return errReadOnly
}

func (readOnlySubResource) Patch(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error {
	return errReadOnly
}

func (readOnlySubResource) Apply(context.Context, runtime.ApplyConfiguration, ...client.SubResourceApplyOption) error {
	return errReadOnly
}
