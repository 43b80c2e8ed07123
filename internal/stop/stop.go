// Package stop is the switch that halts a whole installation. It is a ConfigMap, so it needs no Temporal, and
// kubectl can work it too.
package stop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/internal/config"
	"github.com/decom/decom/internal/kube"
	"github.com/decom/decom/internal/teardown"
)

// Users write these with kubectl, so they never change.
const (
	name         = "decom-stop"
	reasonKey    = "reason"
	byKey        = "by"
	uninstallKey = "uninstall"
	everywhere   = "*"
)

// Switch is on while its ConfigMap exists.
type Switch struct {
	// Client must be uncached.
	Client client.Client
	// Namespace is decom's own.
	Namespace string
}

// State is one reading of the switch.
type State struct {
	On         bool
	Reason, By string
	Since      time.Time

	where Switch
	// left are the namespaces from which decom was uninstalled.
	left []string
}

func (s Switch) String() string { return "ConfigMap " + s.Namespace + "/" + name }

// LiftCommand is the command that turns the switch off.
func (s Switch) LiftCommand() string {
	if s.Namespace == config.DefaultSystemNamespace {
		return "decom start"
	}
	return "decom start --system-namespace " + s.Namespace
}

func (s Switch) object() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}}
}

// Read returns the switch as it is now. Its error is a teardown.Blocker, and never means off.
func (s Switch) Read(ctx context.Context) (State, error) {
	object := s.object()
	switch err := s.Client.Get(ctx, client.ObjectKeyFromObject(object), object); {
	case apierrors.IsNotFound(err):
		return State{}, nil
	case err != nil:
		return State{}, teardown.Block(teardown.ReasonManagementAPI, fmt.Sprintf("cannot tell whether the stop switch is on: reading %s: %v", s, err),
			"check the management cluster's API server, that decom's account may get that ConfigMap, and that systemNamespace is decom's own namespace")
	}
	return State{
		On: true, Reason: object.Data[reasonKey], By: object.Data[byKey], Since: object.CreationTimestamp.Time,
		where: s, left: strings.Fields(object.Data[uninstallKey]),
	}, nil
}

// Set turns the switch on, or replaces its reason.
func (s Switch) Set(ctx context.Context, by, reason string) error {
	return s.write(ctx, func(data map[string]string) { data[byKey], data[reasonKey] = by, reason })
}

// SetUninstalled turns the switch on, and tells decom to leave the Machines of one namespace, or of all, for good.
func (s Switch) SetUninstalled(ctx context.Context, by, namespace string) error {
	return s.write(ctx, func(data map[string]string) {
		left := append(strings.Fields(data[uninstallKey]), cmp.Or(namespace, everywhere))
		slices.Sort(left)
		data[uninstallKey] = strings.Join(slices.Compact(left), " ")
		if data[reasonKey] == "" {
			data[byKey], data[reasonKey] = by, "decom uninstall"
		}
	})
}

func (s Switch) write(ctx context.Context, change func(data map[string]string)) error {
	err := kube.RetryRaced(func() error {
		object := s.object()
		if err := s.Client.Get(ctx, client.ObjectKeyFromObject(object), object); client.IgnoreNotFound(err) != nil {
			return err
		}
		if object.Data == nil {
			object.Data = map[string]string{}
		}
		if change(object.Data); object.ResourceVersion == "" {
			return s.Client.Create(ctx, object)
		}
		return s.Client.Update(ctx, object)
	})
	switch {
	case err == nil:
		return nil
	case NoNamespace(err):
		return fmt.Errorf("cannot write %s: %w. Fix: give decom's own namespace with --system-namespace, or create this one if decom runs outside the cluster", s, err)
	}
	return fmt.Errorf("cannot write %s: %w. Fix: use an account that may get, create and update it", s, err)
}

// NoNamespace reports whether a write failed because decom's own namespace is gone or going.
func NoNamespace(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// Lift turns the switch off, and reports whether it was on.
func (s Switch) Lift(ctx context.Context) (wasOn bool, _ error) {
	err := s.Client.Delete(ctx, s.object())
	if client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("cannot delete %s: %w. Fix: use an account that may", s, err)
	}
	return err == nil, nil
}

// Uninstalled reports whether decom has left the Machines of a namespace. With "" it asks about all of them.
func (s State) Uninstalled(namespace string) bool {
	return slices.Contains(s.left, everywhere) || slices.Contains(s.left, namespace)
}

// Blocker returns nil when the switch is off, and otherwise a teardown.Blocker that says who set it and why.
func (s State) Blocker() error {
	if !s.On {
		return nil
	}
	what := fmt.Sprintf("the stop switch (%s) is on", s.where)
	if s.By != "" {
		what += ", set by " + teardown.Clip(s.By, 100)
	}
	if s.Reason != "" {
		what += ": " + teardown.Clip(s.Reason, 500)
	}
	return teardown.Block(teardown.ReasonPaused, what, fmt.Sprintf("run `%s` when decom may go on", s.where.LiftCommand()))
}
