// Categories, batches and reviewers, as the page calls them.
import { select } from "./controls.js";
import { state } from "./store.js";

/** @param {number} label */
export const categoryOf = (label) => state.bench?.cards.get(label) ?? { name: "Set aside", colour: "#94a3b8" };

/** The category that has this name, whatever its case. @param {string} name */
export function namesake(name) {
  const cards = state.bench?.overview.cards ?? [];
  return (
    cards.find((card) => card.name === name) ?? cards.find((card) => card.name.toLowerCase() === name.toLowerCase())
  );
}

/** @param {Card} card */
export const suggested = ({ name, suggestions }) => (/^new-\d+$/.test(name) ? suggestions : []);

/** What was done under no name is the owner's. @param {string} name */
export const reviewerOf = (name) =>
  name === state.reviewer || (!name && state.run?.own) ? "you" : name || "the owner";

/** For a select. The slash keeps a name such as 2024 in its place. @param {Overview} overview */
export const batchOptions = ({ batches }) =>
  Object.fromEntries([["", "All batches"], ...batches.map(({ name }) => [`/${name}`, name])]);

/** If there are any groups. @param {Overview} overview @param {Level} level @param {(level: Level) => unknown} choose */
export const levelSelect = ({ cards }, level, choose) =>
  cards.some(({ group }) => group) && select("Level", { category: "Categories", group: "Groups" }, level, choose);
