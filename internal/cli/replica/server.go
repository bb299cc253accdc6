// Package replica asks running DNS servers, and compares what they say with what the cluster's objects say.
//
// It changes nothing in the cluster. It asks a pod through the API server, by port-forward or exec, so it needs no route to the pods. A
// pod that could not be asked is always reported as that, and never as one that agrees.
package replica

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/clusterset/clusterset/internal/cli/install"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
)

// queryTimeout limits one question to one server.
const queryTimeout = 2 * time.Second

// Server is a DNS server that this machine can ask.
type Server struct {
	Address string
	// Name describes the server to the operator, who would not recognise a port-forward's local address.
	Name string
}

// Find returns the named server. If named is empty, it opens a port-forward to one of the install's pods, which lasts until ctx ends.
func Find(ctx context.Context, s install.Target, in *install.Install, named string) (Server, error) {
	if named != "" {
		if _, _, err := net.SplitHostPort(named); err != nil {
			named = net.JoinHostPort(strings.Trim(named, "[]"), "53")
		}
		return Server{Address: named, Name: named}, nil
	}
	pods, err := runningPods(ctx, s, in)
	if err != nil {
		return Server{}, err
	}
	if len(pods) == 0 {
		return Server{}, errors.New("found no running pod with the plugin")
	}
	return forwardTo(ctx, s, pods[max(0, slices.IndexFunc(pods, isReady))])
}

// Ask sends one question over TCP, which is all that a port-forward carries.
func (s Server) Ask(ctx context.Context, name string, qtype uint16) (*dns.Msg, error) {
	client := &dns.Client{Net: "tcp", Timeout: queryTimeout}
	reply, _, err := client.ExchangeContext(ctx, new(dns.Msg).SetQuestion(name, qtype).SetEdns0(dns.DefaultMsgSize, false), s.Address)
	return reply, err
}

// DataOf returns a record's text without its name, TTL and type.
func DataOf(record dns.RR) string {
	return strings.TrimPrefix(record.String(), record.Header().String())
}

func runningPods(ctx context.Context, s install.Target, in *install.Install) ([]*corev1.Pod, error) {
	pods, err := s.Pods(ctx, in)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil
	}), err
}
