package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/clusterset/clusterset/internal/cli/survey"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/model"
)

// freshAnswers is how many more answers to probes a check waits for.
// The controller cannot have had so many without reporting them, so at least one of them came after the check began.
const freshAnswers = 7

// checkMembers waits for new connections to each other member. The controller makes them, as this command is not on the pods' network.
// Unlike the other checks, it goes on after one that fails.
func (v *Verifier) checkMembers(ctx context.Context) (failed error) {
	before, err := survey.ReadController(ctx, v.Target)
	if err != nil {
		return err
	}
	probes := before.Probes()
	// The members are probed at the same time, so they share one deadline.
	deadline := time.Now().Add(v.Timeout)
	for _, id := range slices.Sorted(maps.Keys(probes)) {
		if probes[id].Reach == model.Unprobed && len(before.Seen.Probes[id].Addrs) == 0 {
			v.Say("Not checked: that %s can be reached, as %s.", id, probes[id].Why)
			continue
		}
		_, err := v.await(ctx, "a connection reaches "+id, func(ctx context.Context) (string, error) {
			detail, err := v.reaches(ctx, id, before.Seen.Probes[id].Answers+freshAnswers)
			if err != nil && time.Now().After(deadline) {
				err = finalError{err}
			}
			return detail, err
		})
		if err != nil && !errors.Is(err, errFailed) {
			return err
		}
		failed = cmp.Or(failed, err)
	}
	return failed
}

func (v *Verifier) reaches(ctx context.Context, id string, answers int) (detail string, err error) {
	now, err := survey.ReadController(ctx, v.Target)
	if err != nil {
		return "", kube.Cause(err)
	}
	probe, known := now.Probes()[id]
	record := now.Seen.Probes[id]
	switch {
	case !known:
		return "", errors.New("the controller has stopped, or no longer knows that member")
	case (probe.Reach == model.Unreachable || probe.OnlyPods) && record.Failure != "":
		return "", finalError{fmt.Errorf("it is %s; %s", probe.Describe(), survey.ProbeFix)}
	case probe.Reach != model.Reachable:
		return "", fmt.Errorf("it is %s; %s", probe.Describe(), survey.ProbeFix)
	case record.Answers < answers:
		return "", errors.New("no new probe has been answered")
	}
	return fmt.Sprintf("%s, in %s", record.Answering, probe), nil
}
