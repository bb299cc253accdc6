package wire

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/cli/replica"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	askEvery = time.Second
	// triesToAsk is how many rounds in a row may fail to ask some pod. A port-forward breaks if the pod reloads at that very moment.
	triesToAsk = 3
)

// Waiter waits for the DNS pods between a client and the plugin to load their new Corefiles.
type Waiter struct {
	AskPods  func(context.Context, *install.Install) replica.Replies
	Progress func(format string, args ...any)
	Timeout  time.Duration

	answeredBefore install.All
}

// NoteEarlierRules must be called before the hops are changed. It notes those that answer the zones already,
// since an answer from them will not show that they have loaded the new rule.
func (w *Waiter) NoteEarlierRules(ctx context.Context, changed install.All) {
	for _, hop := range changed {
		if len(w.AskPods(ctx, hop).Answering) > 0 {
			w.answeredBefore = append(w.answeredBefore, hop)
		}
	}
}

// Await returns once every pod that can be asked answers the zones. It returns a sentence for each thing that it could not check.
func (w *Waiter) Await(ctx context.Context, hops install.All) (unchecked []string, err error) {
	waiting, cancel := context.WithTimeout(ctx, w.Timeout)
	defer cancel()
	for _, hop := range hops {
		replies, err := w.awaitHop(ctx, waiting, hop)
		if err != nil {
			return nil, err
		}
		why := w.whyUnchecked(replies)
		if why != "" {
			unchecked = append(unchecked, fmt.Sprintf("that the rule in %s is in use, as %s", hop, why))
		}
	}
	return unchecked, nil
}

// awaitHop asks a hop's pods at least once, and then again until waiting ends. Only ctx can cut a round of questions short.
func (w *Waiter) awaitHop(ctx, waiting context.Context, hop *install.Install) (replies replica.Replies, err error) {
	shown, rounds, brokenInARow := -1, 0, 0
	mustReload := false
	err = wait.PollUntilContextCancel(waiting, askEvery, true, func(context.Context) (bool, error) {
		rounds++
		replies = w.AskPods(ctx, hop)
		brokenInARow++
		if len(replies.Unasked) == 0 {
			brokenInARow = 0
		}
		answering, pods := len(replies.Answering), len(replies.Answering)+len(replies.Failing)+len(replies.Unasked)
		if answering != shown && answering+len(replies.Failing) > 0 {
			w.Progress("%d of %d pods of %s answer the zone.", answering, pods, hop)
			shown = answering
		}
		mustReload = len(replies.Failing) > 0 && hop.Reloads()
		if mustReload && rounds == 1 && waiting.Err() == nil {
			w.Progress("Waiting up to %s: a kubelet takes a minute or so to update the file, and CoreDNS up to 45s to reload it.", w.Timeout)
		}
		return !mustReload && (brokenInARow == 0 || brokenInARow >= triesToAsk), nil
	})
	switch {
	case ctx.Err() != nil:
		return replies, errors.New("interrupted while waiting: the changes are made, and `enable` checks them when it is run again")
	case err != nil && mustReload:
		return replies, fmt.Errorf("after %s the zone is still not answered by %s; the changes are made, so read that pod's log "+
			"or run `kubectl clusterset diagnose`", w.Timeout, replica.Summary(replies.Failing))
	}
	return replies, nil
}

func (w *Waiter) whyUnchecked(replies replica.Replies) string {
	switch {
	case replies.Err != nil:
		return replies.Err.Error()
	case len(replies.Failing) > 0:
		return "it has no reload directive: restart its pods, and run this again"
	case len(replies.Unasked) > 0:
		return "a pod cannot be asked: " + replica.Summary(replies.Unasked)
	case slices.Contains(w.answeredBefore, replies.Hop):
		return "its pods answered the zone by the earlier rule too: their logs say when they have reloaded"
	}
	return ""
}
