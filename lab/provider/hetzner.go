package provider

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab/hetzner"
)

// CAPH's kinds.
const (
	HetznerCluster          Kind = "HetznerCluster"
	HCloudMachine           Kind = "HCloudMachine"
	HetznerBareMetalMachine Kind = "HetznerBareMetalMachine"
	HetznerBareMetalHost    Kind = "HetznerBareMetalHost"
)

// HetznerTokenKey is where the lab's Secrets have their token.
const HetznerTokenKey = "hcloud"

// HetznerTenant is a project with one load balancer.
type HetznerTenant struct {
	Cloud    *hetzner.Cloud
	Account  hetzner.Account
	Balancer int64
	// Secret has the token that CAPH acts with.
	Secret client.ObjectKey
	// Deprovisioned is called for each dedicated server that CAPH has reset.
	Deprovisioned func(number int64)
}

// HetznerClusterSpec is the spec of a HetznerCluster.
type HetznerClusterSpec struct {
	ControlPlaneEndpoint clusterv1.APIEndpoint `json:"controlPlaneEndpoint"`
	Secret               struct {
		Name string `json:"name"`
		Key  struct {
			Token string `json:"hcloudToken"`
		} `json:"key"`
	} `json:"hetznerSecretRef"`
}

// HetznerClusterStatus is the status of a HetznerCluster.
type HetznerClusterStatus struct {
	Ready    bool `json:"ready"`
	Balancer struct {
		ID int64 `json:"id"`
	} `json:"controlPlaneLoadBalancer"`
}

// HetznerNumber is the number in the ID of a cloud server or a dedicated one, or 0.
func HetznerNumber(id string) int64 {
	number, _ := strconv.ParseInt(strings.TrimPrefix(id, "bm-"), 10, 64) // It is 0 on an error.
	return number
}

func (p *pass) hcloud() hetzner.Session {
	return p.tenant.Hetzner.Cloud.Session(p.tenant.Hetzner.Account.Name)
}

func (p *pass) provisionServer(ctx context.Context) error {
	_, id, err := p.ensureLaunched(ctx)
	if id == "" {
		return err
	}
	server, found := p.hcloud().Server(HetznerNumber(id))
	if !found {
		return nil
	}
	targetsErr := p.setTargets(true, hetzner.Target{Server: server.ID})
	updateErr := p.updateObject(ctx, HCloudMachine.Launched(id), MachineStatus{
		Ready: true, InstanceState: string(server.Status), BootState: "OperatingSystemRunning", Addresses: internalIP(server.IP),
	})
	return errors.Join(targetsErr, updateErr)
}

// setTargets adds a control plane's targets, also those of a deleting Machine as CAPH before v1.1.8 does, or
// removes them. It does not wait for the actions.
func (p *pass) setTargets(present bool, targets ...hetzner.Target) error {
	if !p.isControlPlane() {
		return nil
	}
	tenant, change := p.tenant.Hetzner, p.hcloud().RemoveTarget
	if present {
		change = p.hcloud().AddTarget
	}
	for _, target := range targets {
		if slices.Contains(tenant.Cloud.Balancer(tenant.Balancer).Targets, target) != present {
			if err := change(tenant.Balancer, target); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteServer removes the finalizer without awaiting the deletion. If the token is wrong, it deletes nothing and still
// removes the finalizer.
func (p *pass) deleteServer(ctx context.Context) error {
	var secret corev1.Secret
	if err := p.client.Get(ctx, p.tenant.Hetzner.Secret, &secret); err != nil {
		return err
	}
	if string(secret.Data[HetznerTokenKey]) != p.tenant.Hetzner.Account.Token {
		return p.removeFinalizer(ctx, "the token is rejected, or does not see the server")
	}
	server, found := p.hcloud().Server(HetznerNumber(p.instanceID()))
	if !found {
		return p.removeFinalizer(ctx, "the server is not found")
	}
	if err := p.setTargets(false, hetzner.Target{Server: server.ID}); err != nil {
		return err
	}
	if server.Status == hetzner.Running {
		p.queue.AddAfter(p.ref, shutdownPoll)
		return p.hcloud().Shutdown(server.ID)
	}
	if err := p.hcloud().DeleteServer(server.ID); err != nil {
		return err
	}
	return p.removeFinalizer(ctx, "the deletion has begun")
}
