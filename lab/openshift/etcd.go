package openshift

import (
	"cmp"
	"context"
	"errors"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/decom/decom/lab"
	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/proc"
)

type etcdCall = func(context.Context, *clientv3.Client) error

// Members returns a linearizable member list, sorted by name. It waits out an election.
func (c *Cluster) Members(ctx context.Context) (members []lab.Member, err error) {
	err = proc.Await(ctx, "etcd's member list", func(ctx context.Context) (err error) {
		members, err = c.listMembers(ctx)
		return err
	})
	return members, err
}

func (c *Cluster) listMembers(ctx context.Context) (members []lab.Member, err error) {
	err = c.askEtcd(ctx, func(ctx context.Context, etcd *clientv3.Client) (err error) {
		members, err = lab.ListMembers(ctx, etcd)
		return err
	})
	return members, err
}

// askEtcd makes a call on each running member in turn, until it succeeds on one.
func (c *Cluster) askEtcd(ctx context.Context, call etcdCall) error {
	var first error
	for _, m := range c.etcdHosts() {
		err := lab.CallEtcd(ctx, c.etcdTrust, m.etcdURL(), call)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, errors.New("no member is running"))
}

func (c *Cluster) etcdHosts() []*Machine {
	return slices.DeleteFunc(c.Machines(), func(m *Machine) bool { return !m.runsEtcd() || len(m.Events(journal.MemberRemoved)) > 0 })
}

// checkHealth is the etcd operator's check, but does not wait for a member that is not running to time out.
func (m *Machine) checkHealth(ctx context.Context, learner bool) error {
	if !m.runsEtcd() {
		return errors.New("the member is not running")
	}
	var options []clientv3.OpOption
	if learner {
		options = append(options, clientv3.WithSerializable())
	}
	return lab.CallEtcd(ctx, m.cluster.etcdTrust, m.etcdURL(), func(ctx context.Context, etcd *clientv3.Client) error {
		_, err := etcd.Get(ctx, "health", options...)
		return err
	})
}
