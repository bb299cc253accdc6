package diagnose

import (
	"context"
	"errors"

	"github.com/clusterset/clusterset/internal/cli/judge"
	"github.com/clusterset/clusterset/internal/cli/replica"
)

// checkReplicas queries the DNS pods between a client and the plugin, unless an earlier check has shown why they would fail.
func (d *diagnosis) checkReplicas(ctx context.Context) error {
	if d.Installs.Serving() == nil || d.hasSeverity(judge.SeverityProblem) {
		return nil
	}
	for _, hop := range d.Installs.OnTheWay() {
		// checkCorefiles has reported a Corefile that cannot be loaded.
		if hop.Loaded == nil {
			continue
		}
		replies := replica.AskPods(ctx, d.Target, hop, d.Settings.Zones, d.Installs.Shortcut())
		// Once one hop fails, the hops nearer the client would only repeat its failure.
		if err := d.judgeReplies(replies); err != nil || len(replies.Failing) > 0 {
			return err
		}
	}
	return nil
}

func (d *diagnosis) judgeReplies(replies replica.Replies) error {
	const fromPod = "run `kubectl clusterset verify --from-pod`"
	if len(replies.Failing) > 0 {
		fix := "after a recent change, `kubectl clusterset enable` waits for it; else read that pod's log, and check its way to the plugin"
		if !replies.Hop.Reloads() {
			fix = "restart its pods, one at a time"
		}
		d.problem(fix, "%s has the rule, but the zone is not answered by %s", replies.Hop, replica.Summary(replies.Failing))
	}
	if len(replies.Unasked) > 0 {
		d.unknown(fromPod, "whether the rule in %s is in use is not known for %s", replies.Hop, replica.Summary(replies.Unasked))
	}
	switch {
	case errors.Is(replies.Err, replica.ErrNoPods):
	case errors.Is(replies.Err, replica.ErrNotLoopback):
		// This is a note and not an unknown, since no further access and no second run could make the check.
		d.note(fromPod, "only the text of %s was checked, as %v", replies.Hop, replies.Err)
	default:
		return replies.Err
	}
	return nil
}
