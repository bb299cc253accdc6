// Package credential is how a member authenticates to the hub: how it gets a short-lived token, how it renews that token and follows the
// hub's CA, and why the hub may refuse it.
//
// A member's pods mount a kubeconfig of one of these kinds. An invitation has a token of an hour, which the member trades for a lasting
// one and then spends, so that the hub refuses it. A federated kubeconfig names a token that the member's own cluster issues. Git may
// own either of those, so the member never writes to them. It keeps the traded token and any newer CA in a second Secret, called its
// own. A Secret from the `join` of 0.2.0 holds the token itself, and is renewed in place. A kubeconfig that was made by hand is used as
// it is.
//
// A token is sent only to the server that is stored with it. A working token is given up only once another has been obtained. No error
// or log line quotes a token, or the text of a kubeconfig.
package credential
