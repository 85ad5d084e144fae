// What can be done about a finding. Only a project's owner changes its labelled images.
import { state } from "../core/store.js";
import { askMove, confirm, edit, move, setAside } from "../edit/edits.js";
import { askRelabel } from "../project/labelled.js";

/** @param {Finding} finding @returns {Use | null} */
export function fixOf({ side, row, path, kind, label, likelier }) {
  const card = state.bench?.cards.get(likelier ?? Number.NaN);
  /** @type {Images} */
  const images = [[row, label]];
  if (side === "source") {
    const take = () => edit("relabel", { row, path, to: card?.name ?? null });
    return state.run?.own ? { label: card ? `Relabel as ${card.name}` : "Take its label off", take } : null;
  }
  if (card) return { label: `Move to ${card.name}`, take: () => move(images, card) };
  if (kind === "duplicate") return { label: "Set aside", take: () => edit("set_copies_aside", { images }) };
  return kind === "junk" ? { label: "Set aside", take: () => setAside(images) } : null;
}

/** Keeps a duplicate, and sets the copy that cdad prefers aside. @param {Finding} finding */
export const swapOf = ({ twin }) =>
  twin?.side === "target" && (() => edit("set_copies_aside", { images: [[twin.row, twin.label]] }));

/** @param {Finding} finding */
export const keep = ({ side, row, path, kind, label }) =>
  kind === "outlier" ? confirm([[row, label]]) : edit("dismiss", { side, row, path, kind });

/** @param {Finding} finding */
export function moveOf({ side, row, path, kind, label, likelier }) {
  if (kind === "duplicate") return null;
  if (side === "target") return () => askMove([[row, label]]);
  return state.run?.own ? () => askRelabel(row, path, likelier === null ? [] : [likelier]) : null;
}
