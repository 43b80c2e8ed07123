package openshift

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/decom/decom/lab"
)

// operator is cluster-etcd-operator. It removes no member while a revision is rolling out, not even a dead one.
type operator struct {
	*Cluster
	// revised are the endpoints that the latest revision was made of.
	revised map[string]string
}

// view is what the operator read for one pass.
type view struct {
	etcd                 *etcdObject
	bootstrap, endpoints corev1.ConfigMap
	nodes                []corev1.Node
	masters              []*Object
	members              []lab.Member
}

func (o *operator) sync(ctx context.Context) error {
	v, err := o.read(ctx)
	if err != nil {
		return err
	}
	var listErr error
	v.members, listErr = o.listMembers(ctx)
	if err := o.publishEndpoints(ctx, v, listErr == nil); err != nil {
		return err
	}
	rollErr := o.roll(ctx, v)
	if err := errors.Join(listErr, rollErr); err != nil {
		return err
	}
	hooksErr := o.syncHooks(ctx, v)
	addErr := o.addMembers(ctx, v)
	removeErr := o.removeMembers(ctx, v)
	return errors.Join(hooksErr, addErr, removeErr)
}

func (o *operator) read(ctx context.Context) (*view, error) {
	v := &view{etcd: newEtcdObject(), bootstrap: corev1.ConfigMap{ObjectMeta: bootstrapMeta()}, endpoints: corev1.ConfigMap{ObjectMeta: endpointsMeta()}}
	api := o.API.Client
	objects, machinesErr := o.objects(ctx)
	nodes, nodesErr := o.masterNodes(ctx)
	v.masters, v.nodes = slices.DeleteFunc(objects, func(object *Object) bool { return !isMaster(object) }), nodes
	return v, errors.Join(
		machinesErr, nodesErr, v.etcd.get(ctx, api),
		client.IgnoreNotFound(api.Get(ctx, client.ObjectKeyFromObject(&v.bootstrap), &v.bootstrap)),
		api.Get(ctx, client.ObjectKeyFromObject(&v.endpoints), &v.endpoints),
	)
}

// publishEndpoints lists the voters by ID. With no member list it lists every master's Node by name instead.
func (o *operator) publishEndpoints(ctx context.Context, v *view, listed bool) error {
	endpoints := map[string]string{}
	for _, member := range v.voters() {
		endpoints[strconv.FormatUint(member.ID, 16)] = member.IP.String()
	}
	for _, node := range v.nodes {
		if ip := internalIP(node.Status.Addresses); !listed && ip.IsValid() {
			endpoints[node.Name] = ip.String()
		}
	}
	if maps.Equal(endpoints, v.endpoints.Data) {
		return nil
	}
	v.endpoints.Data = endpoints
	return o.API.Client.Update(ctx, &v.endpoints)
}

// syncHooks takes the hook off a deleting Machine once it has no member, whoever removed that.
func (o *operator) syncHooks(ctx context.Context, v *view) error {
	if !v.machineAPIFunctional() {
		return nil
	}
	var errs []error
	for _, object := range v.masters {
		ip := internalIP(object.Status.Addresses)
		_, hasMember := v.memberAt(ip)
		switch {
		case !deleting(object) && !hooked(object):
			errs = append(errs, object.edit(ctx, o.API.Client, func() { object.Spec.Hooks.PreDrain = append(object.Spec.Hooks.PreDrain, OperatorHook()) }))
		case deleting(object) && hooked(object) && !hasMember:
			if m := o.machineAt(ip); m != nil {
				m.host.releasedByOperator.Store(true)
			}
			errs = append(errs, object.edit(ctx, o.API.Client, func() {
				object.Spec.Hooks.PreDrain = slices.DeleteFunc(object.Spec.Hooks.PreDrain, func(hook Hook) bool { return hook == OperatorHook() })
			}))
		}
	}
	return errors.Join(errs...)
}

func internalIP(addresses []corev1.NodeAddress) netip.Addr {
	for _, address := range addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			return ip
		}
	}
	return netip.Addr{}
}

func (v *view) machineAPIFunctional() bool {
	return slices.ContainsFunc(v.masters, func(object *Object) bool { return object.Status.Phase == Running })
}

func (v *view) voters() []lab.Member {
	return slices.DeleteFunc(slices.Clone(v.members), func(member lab.Member) bool { return member.Learner })
}

func (v *view) memberAt(ip netip.Addr) (lab.Member, bool) {
	if i := slices.IndexFunc(v.members, func(member lab.Member) bool { return member.IP == ip }); i >= 0 {
		return v.members[i], true
	}
	return lab.Member{}, false
}

func (v *view) hasNodeAt(ip netip.Addr) bool {
	return slices.ContainsFunc(v.nodes, func(node corev1.Node) bool { return internalIP(node.Status.Addresses) == ip })
}

// machineOf returns nil for a member that has no Machine.
func (v *view) machineOf(member lab.Member) *Object {
	if i := slices.IndexFunc(v.masters, func(object *Object) bool { return internalIP(object.Status.Addresses) == member.IP }); i >= 0 {
		return v.masters[i]
	}
	return nil
}
