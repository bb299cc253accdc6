package replica

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/dns/answer"
	"github.com/clusterset/clusterset/internal/kube"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
)

const (
	podsAtOnce = 8
	podTimeout = 10 * time.Second // for a port-forward and its questions
)

// The reasons for not asking a hop's pods at all.
var (
	ErrNoPods      = errors.New("none of its pods is running")
	ErrNotLoopback = errors.New("its pods do not listen on the loopback address, which is all that a port-forward reaches")
)

// Roll is what the pods of one hop on a query's way say for the plugin's zones. It goes by pod, as NAMESPACE/NAME.
type Roll struct {
	Hop       *install.Install
	Answering []string
	Failing   map[string]string // what each says instead
	Unasked   map[string]string // why not
	Err       error             // why no pod was asked
}

// CallRoll asks each of a hop's pods for a record that only the plugin has, in each of the forward zones.
// Given the cluster's domain for a shortcut, it also asks as a pod first would.
func CallRoll(ctx context.Context, s install.Target, hop *install.Install, zones []string, shortcut string) Roll {
	roll := Roll{Hop: hop, Failing: map[string]string{}, Unasked: map[string]string{}}
	pods, err := runningPods(ctx, s, hop)
	switch {
	case err != nil:
		roll.Err = err
	case len(pods) == 0:
		roll.Err = ErrNoPods
	case hop.Loaded != nil && !hop.Loaded.ListensOnLoopback():
		roll.Err = ErrNotLoopback
	}
	if roll.Err != nil {
		return roll
	}
	var mu sync.Mutex
	workqueue.ParallelizeUntil(ctx, podsAtOnce, len(pods), func(i int) {
		instead, err := askPod(ctx, s, pods[i], zones, shortcut)
		name := kube.KeyOf(pods[i]).String()
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err != nil:
			roll.Unasked[name] = err.Error()
		case instead != "":
			roll.Failing[name] = instead
		default:
			roll.Answering = append(roll.Answering, name)
		}
	})
	roll.Err = ctx.Err()
	return roll
}

// askPod returns what a pod says in place of the plugin's answer, or "".
func askPod(ctx context.Context, s install.Target, pod *corev1.Pod, zones []string, shortcut string) (instead string, err error) {
	ctx, cancel := context.WithTimeout(ctx, podTimeout)
	defer cancel()
	server, err := forwardTo(ctx, s, pod)
	if err != nil {
		return "", err
	}
	for _, sign := range signsOf(zones, shortcut) {
		reply, err := server.Ask(ctx, sign.name, dns.TypeTXT)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded): // it has sent the query to a resolver that does not reply
			return "no reply for " + sign.name, nil
		case err != nil:
			return "", fmt.Errorf("the port-forward carries no query: %w", err)
		case !sign.isIn(reply):
			return fmt.Sprintf("%s without the plugin's record for %s", dns.RcodeToString[reply.Rcode], sign.name), nil
		}
	}
	return "", nil
}

// sign is a name whose reply shows whether it comes from the plugin.
type sign struct {
	name string
	isIn func(reply *dns.Msg) bool
}

func signsOf(zones []string, shortcut string) (signs []sign) {
	for _, zone := range answer.NewZones(zones).Forward() {
		signs = append(signs, sign{VersionName(zone), func(reply *dns.Msg) bool {
			return len(reply.Answer) == 1 && DataOf(reply.Answer[0]) == strconv.Quote(answer.SpecVersion)
		}})
		if shortcut == "" {
			continue
		}
		// No cache has heard of this name. It is missing either way, but only the plugin says so for the search zone.
		firstTry := strings.ToLower(rand.Text()[:8]) + ".shortcut-check.svc." + zone + "default.svc." + shortcut
		signs = append(signs, sign{firstTry, func(reply *dns.Msg) bool {
			return len(reply.Ns) == 1 && reply.Ns[0].Header().Name == "svc."+shortcut
		}})
	}
	return signs
}

// VersionName returns the name in a zone that the plugin answers whatever is imported.
func VersionName(zone string) string { return "dns-version." + zone }

// Summary names the first of some pods with what is known of it, and counts the others.
func Summary(pods map[string]string) string {
	first := slices.Min(slices.Collect(maps.Keys(pods)))
	if len(pods) == 1 {
		return fmt.Sprintf("pod %s: %s", first, pods[first])
	}
	return fmt.Sprintf("pod %s and %d more: %s", first, len(pods)-1, pods[first])
}
