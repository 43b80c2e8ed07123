package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/decom/decom/lab/journal"
	"github.com/decom/decom/lab/server"
)

// Promote lets a HeldLearner finish its join, and returns once its API server is ready.
func (m *Machine) Promote(ctx context.Context) error {
	if m.Join != HeldLearner {
		return fmt.Errorf("machine %s is not a held learner", m.Name)
	}
	return m.whileOn(ctx, func(ctx context.Context) error {
		return inOrder(ctx, m.awaitLearner, m.promote, m.startAPIServer, m.awaitAPIServer)
	})
}

// provision does what kubeadm join does, as far as the machine's spec allows.
func (m *Machine) provision(ctx context.Context) error {
	var steps []func(context.Context) error
	switch {
	case !m.ControlPlane:
	case !m.hasOwnEtcd():
		steps = append(steps, m.startAPIServer, m.awaitAPIServer)
	case m.Join == NamelessLearner:
		steps = append(steps, m.addLearner)
	case m.Join == HeldLearner:
		steps = append(steps, m.addLearner, m.startEtcd, m.awaitLearner)
	default:
		steps = append(steps, m.addLearner, m.startEtcd, m.awaitLearner, m.promote, m.startAPIServer, m.awaitAPIServer)
	}
	if m.Stage == Joined {
		steps = append(steps, m.startKubelet)
	}
	return m.whileOn(ctx, func(ctx context.Context) error { return inOrder(ctx, steps...) })
}

// addLearner retries while etcd refuses a new member, which it does for 5 s after a member has connected,
// and while a voter is down or a learner exists.
func (m *Machine) addLearner(ctx context.Context) error {
	return m.cluster.askEtcd(ctx, "etcd to add "+m.Name, func(ctx context.Context, etcd *clientv3.Client) error {
		_, err := m.memberIn(ctx, etcd)
		if errors.Is(err, errNotListed) {
			_, err = etcd.MemberAddAsLearner(ctx, []string{server.URL(m.IP, server.EtcdPeerPort)})
		}
		if err != nil {
			return err
		}
		members, err := ListMembers(ctx, etcd)
		if err != nil {
			return err
		}
		for _, member := range members {
			if member.IP == m.IP {
				m.guest.memberID.Store(member.ID)
			}
		}
		m.cluster.Journal.Add(journal.Entry{Kind: journal.MemberAdded, Node: m.VMName})
		m.guest.mu.Lock()
		defer m.guest.mu.Unlock()
		m.guest.peers = PeersOf(m.peer(), members)
		return nil
	})
}

// PeersOf is the initial cluster of a member that has been added to these members, itself included.
func PeersOf(self server.Peer, members []Member) []server.Peer {
	peers := []server.Peer{self}
	for _, member := range members {
		if member.IP != self.IP {
			peers = append(peers, server.Peer{Name: cmp.Or(member.Name, strconv.FormatUint(member.ID, 16)), IP: member.IP})
		}
	}
	return peers
}

func (m *Machine) awaitLearner(ctx context.Context) error {
	return m.cluster.askEtcd(ctx, "the member of "+m.Name, func(ctx context.Context, etcd *clientv3.Client) error {
		member, err := m.memberIn(ctx, etcd)
		if err == nil && member.Name == "" {
			return errors.New("it has not started")
		}
		return err
	})
}

func (m *Machine) promote(ctx context.Context) error {
	err := m.cluster.askEtcd(ctx, "etcd to promote "+m.Name, func(ctx context.Context, etcd *clientv3.Client) error {
		member, err := m.memberIn(ctx, etcd)
		if err == nil && member.Learner {
			_, err = etcd.MemberPromote(ctx, member.ID)
		}
		return err
	})
	if err == nil {
		m.cluster.Journal.Add(journal.Entry{Kind: journal.MemberPromoted, Node: m.VMName})
	}
	return err
}
