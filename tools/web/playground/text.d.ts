declare module "*.ir" {
  const text: string;
  export default text;
}

declare module "*.wat" {
  const text: string;
  export default text;
}
