package step

import (
	"context"

	"github.com/decom/decom/internal/teardown"
)

// MoveLeadership hands etcd's leadership from the Machine's member to another. The next pass sees whether it worked.
func MoveLeadership(from Member, to teardown.Member) Action {
	return Action{
		describe: "move etcd's leadership away",
		apply: confirmed(func(ctx context.Context, w writer) error {
			if err := w.etcd.client.MoveLeader(ctx, from.ID, to.ID); err != nil {
				return err
			}
			return teardown.ErrChanged
		}),
		assume: func(_ context.Context, v *View) error {
			v.etcd.member.value.Leader = false
			return nil
		},
	}
}

// RemoveMember removes the Machine's member. Its ID is saved first, so that no later pass matches another member.
func RemoveMember(member Member) Action {
	return Action{
		describe: "remove member " + member.ID,
		apply: func(ctx context.Context, w writer) error {
			if err := w.save(ctx); err != nil {
				return err
			}
			if err := w.deleting(w.confirm, member.ID)(ctx); err != nil {
				return err
			}
			if err := w.etcd.client.Remove(ctx, member.ID); err != nil {
				return err
			}
			w.dropMember()
			return nil
		},
		assume: func(_ context.Context, v *View) error {
			v.execution.progress.Acted = true
			v.dropMember()
			return nil
		},
	}
}
