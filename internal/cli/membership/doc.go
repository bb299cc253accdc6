// Package membership plans the changes by which a cluster joins a clusterset, leaves it, or is rid of the product.
//
// There is one way to join. Invite makes a member's account on the hub, and an invitation: a short-lived token with the hub's
// address. Accept stores that invitation in the member, and trades it for a token that the member renews. Join runs one after the
// other, for an operator who has access to both clusters.
//
// Planning only reads. Every write is a plan.Change, which the command shows before it makes it. The changes are in an order in
// which a run that is cut short can be repeated, and an account is confined by its policy for as long as it has any access.
// Nothing here changes what the hub has for another cluster with the same ID, unless the operator asks for that.
package membership
